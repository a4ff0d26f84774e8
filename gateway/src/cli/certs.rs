//! `kubeveil certs`: shows the certificates, and rotates the CA.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Subcommand;
use clap::builder::BoolishValueParser;
use kubeveil_controller::{Json, Key, Scope};
use kubeveil_program::keys::{self, ExpiryRow};
use serde_json::{Value, json};

use super::output;
use crate::host::resources::PODS;
use crate::host::{Client, record};
use crate::model::labels::POD_CA_ANNOTATION;
use crate::pki;
use crate::pki::secret::CaSecret;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the CAs and the serving certificate, with their names and expiry
    Status(output::Options),
    /// Replace the CA in two steps, with an overlap in which old and new kubeconfigs both work
    #[command(subcommand)]
    RotateCa(Step),
}

#[derive(Subcommand)]
pub(super) enum Step {
    /// Issue kubeconfigs from a new CA, and keep accepting the old one
    Start {
        /// Use the CA in this folder (tls.crt and tls.key) instead of a generated one
        #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
        ca_dir: Option<PathBuf>,
    },
    /// Drop the old CA. Kubeconfigs from before `start` stop working
    Finish {
        /// Even if tenants' pods from before `start` still run, which then cannot reach the API
        #[arg(long, env = "KUBEVEIL_FORCE", value_parser = BoolishValueParser::new())]
        force: bool,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Status(options) => status(client, options).await,
            Self::RotateCa(Step::Start { ca_dir }) => {
                keys::start_rotation(&CaSecret(client), ca_dir.as_deref()).await?;
                output::print(
                    "rotation started; hand out new kubeconfigs, then run `kubeveil certs \
                     rotate-ca finish`\n",
                )
            }
            Self::RotateCa(Step::Finish { force }) => {
                if !force {
                    refuse_while_pods_need_the_old_ca(client).await?;
                }
                keys::finish_rotation(&CaSecret(client)).await?;
                output::print(keys::FINISHED)
            }
        }
    }
}

/// Many clients read their CA once, so a new one in the file would not be enough.
async fn refuse_while_pods_need_the_old_ca(client: &Client) -> Result<()> {
    let cas = pki::secret::load(client).await?.cas;
    let Some(old) = cas.previous() else {
        return Ok(());
    };
    let old = old.certificate_pem();
    let new = cas.signing().certificate_pem();

    let mut example = None;
    let check = |pod: Value| {
        let trust = pod.annotation(POD_CA_ANNOTATION);
        if trust.contains(&old) && !trust.contains(&new) {
            example.get_or_insert_with(|| Key::of(&pod));
        }
    };
    let running = Scope::default().with_fields("status.phase!=Succeeded,status.phase!=Failed");
    client
        .api(&PODS)
        .metadata_only()
        .for_each(running, check)
        .await?;

    if let Some(pod) = example {
        bail!(
            "pods from before the rotation, such as {pod}, trust only the old CA; replace them, \
             or give --force"
        );
    }
    Ok(())
}

async fn status(client: &Client, options: output::Options) -> Result<()> {
    let keys = pki::secret::load(client).await?;
    let mut rows = ExpiryRow::of_cas(&keys.cas)?;
    if let Some(endpoint) = record::endpoint(client).await? {
        rows.push(ExpiryRow {
            certificate: "serving",
            expires: endpoint.expires.into(),
            names: endpoint.sans,
        });
    }

    let mut items = Vec::new();
    for row in &rows {
        items.push(json!({
            "certificate": row.certificate,
            "expires": row.expiry(),
            "names": row.names,
        }));
    }
    let is_rotating = keys.cas.previous().is_some();
    let data = json!({"items": items, "rotating": is_rotating});
    options.print(&data, || ExpiryRow::table(&rows))?;

    if is_rotating {
        eprintln!(
            "A rotation is under way. Once everyone has a new kubeconfig, run `kubeveil certs \
             rotate-ca finish`."
        );
    }
    Ok(())
}
