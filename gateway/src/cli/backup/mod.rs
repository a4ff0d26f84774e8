//! `kubeveil tenant backup`, `restore` and `clone`.
//!
//! All three read and write objects as the tenant's admin, through the gateway. So a file is in
//! virtual names, and can bring nothing that the tenant could not write itself. The caller's own
//! rights on the host serve only for the Tenant, its revocations and its retained volumes.

mod clone;
mod contents;
mod format;
mod kind;
mod left_out;
mod restore;
mod save;
mod settings;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use kubeveil_program::archive::{self, Output};
use kubeveil_program::shutdown_on_signal;

use self::contents::Contents;
use super::session::Session;
use super::values::{self, ServerUrl};
use super::{output, tenant};
use crate::host::{self, Host, Outcome, revocations};
use crate::model::tenant::{Sleep, TenantName};

/// No run can take longer.
const CREDENTIAL_TTL: Duration = Duration::from_secs(12 * 3600);

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a tenant's settings and objects to a file, without the data in its volumes
    Backup(Backup),
    /// Give a tenant the objects of a backup that it lacks. The tenant is created if need be
    Restore(Restore),
    /// Create a tenant with another's objects, and with new, empty volumes
    Clone(clone::Cloning),
}

#[derive(Args)]
pub(super) struct Backup {
    /// The tenant
    name: TenantName,
    /// The file to write, or - for standard output
    #[arg(long, short, env = "KUBEVEIL_BACKUP_FILE", value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    gateway: Gateway,
}

#[derive(Args)]
pub(super) struct Restore {
    /// The tenant. Under another name than the backup's, it is a clone, and gets new volumes
    name: TenantName,
    /// The backup, or - for standard input
    #[arg(long, short, env = "KUBEVEIL_FILENAME", value_name = "FILE")]
    filename: PathBuf,
    /// Create the tenant even if the backup's settings allow more than a new tenant's
    #[arg(long, env = "KUBEVEIL_ACCEPT_SETTINGS", value_parser = BoolishValueParser::new())]
    accept_settings: bool,
    /// Accept the kubeconfigs of the deleted tenant again, but for those that were revoked
    #[arg(long, env = "KUBEVEIL_KEEP_CREDENTIALS", value_parser = BoolishValueParser::new())]
    keep_credentials: bool,
    #[command(flatten)]
    skipped: Skipped,
    /// How long to wait for the tenant, and for each namespace, CRD and volume
    #[arg(long, env = "KUBEVEIL_TIMEOUT", default_value = "2m", value_name = "DURATION", value_parser = values::duration)]
    timeout: Duration,
    #[command(flatten)]
    gateway: Gateway,
}

#[derive(Args)]
struct Gateway {
    /// The gateway's URL [default: the one that `serve` has recorded]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL")]
    server: Option<ServerUrl>,
}

#[derive(Args)]
struct Skipped {
    /// Leave out RESOURCE, or the one object RESOURCE/[NAMESPACE/]NAME; repeat it for more
    #[arg(
        long,
        env = "KUBEVEIL_SKIP",
        value_name = "WHAT",
        value_delimiter = ','
    )]
    skip: Vec<String>,
}

impl Command {
    pub(super) async fn run(self, host: &Host) -> Result<()> {
        host::require_installed(&host.client).await?;
        match self {
            Self::Backup(command) => {
                // A signal drops the work and does not kill the process, so the draft is removed.
                let interruption = shutdown_on_signal().context("cannot listen for signals")?;
                let saved = interruption.run_until_cancelled(command.run(host)).await;
                saved.context("interrupted; no file was written")?
            }
            Self::Restore(command) => command.run(host).await,
            Self::Clone(command) => command.run(host).await,
        }
    }
}

impl Backup {
    async fn run(self, host: &Host) -> Result<()> {
        let name = &self.name;
        let cannot_write = || format!("cannot write {}", self.output.display());
        let mut output = Output::create(&self.output).with_context(cannot_write)?;
        let tenant = tenant::get(&host.client, name).await?;
        let session = self.gateway.session(host, name).await?;
        let count = save::save(&session, &tenant, &mut output).await?;
        output.commit().with_context(cannot_write)?;

        eprintln!(
            "Saved {count} objects of the tenant {name}, Secrets among them. The data in its \
             volumes is not in the backup."
        );
        if revocations::open(&host.client, name)
            .await
            .unless(403)?
            .is_none()
        {
            eprintln!(
                "warning: you may not create the host's record of its revocations, which \
                 `restore --keep-credentials` needs"
            );
        }
        Ok(())
    }
}

impl Restore {
    async fn run(self, host: &Host) -> Result<()> {
        let name = &self.name;
        let client = &host.client;
        let contents = archive::input(&self.filename)
            .map_err(anyhow::Error::from)
            .and_then(|input| Contents::read(input, &self.skipped.skip))
            .with_context(|| format!("cannot restore {}", self.filename.display()))?;

        let header = &contents.header;
        let inheritance = if self.keep_credentials {
            Some(settings::Inheritance::find(client, name, header).await?)
        } else {
            None
        };
        settings::create_unless_present(client, name, header, self.accept_settings).await?;
        tenant::await_ready(client, name, self.timeout).await?;
        if let Some(inheritance) = inheritance {
            inheritance.take(client, name).await?;
        }

        let session = self.gateway.session(host, name).await?;
        let tally = restore::restore(&session, client, contents, self.timeout).await?;
        output::print(format!("tenant {name} restored: {tally}\n"))
    }
}

impl Gateway {
    async fn session(&self, host: &Host, tenant: &TenantName) -> Result<Session> {
        let session = Session::as_admin(host, tenant, self.server.clone(), CREDENTIAL_TTL).await?;
        // The session has woken the tenant, unless that ignores its admin. Asleep, it lacks pods.
        let is_asleep = tenant::get(&host.client, tenant)
            .await?
            .sleep()
            .is_some_and(Sleep::is_wanted);
        ensure!(
            !is_asleep,
            "the tenant {tenant} is asleep; first run `kubeveil tenant wake {tenant}`"
        );
        Ok(session)
    }
}
