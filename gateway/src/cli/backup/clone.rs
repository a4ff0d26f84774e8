//! `kubeveil tenant clone`: a backup and a restore, with no file for anyone to find.

use std::io::Seek;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kube::ResourceExt;
use kubeveil_program::host_config;
use serde_json::json;

use super::contents::Contents;
use super::{Gateway, Skipped, restore, save, settings};
use crate::cli::session::Session;
use crate::cli::{output, tenant};
use crate::host::Host;
use crate::model::tenant::{Tenant, TenantName, TenantSpec};

/// Annotations of the new Tenant, with its source's name. The first gives way to the second once all
/// is there, so a later run knows whether to go on.
const CLONING: &str = "kubeveil.dev/cloning-from";
const CLONED: &str = "kubeveil.dev/cloned-from";

#[derive(Args)]
pub(in crate::cli) struct Cloning {
    /// The tenant to copy. Without --template, the clone has its settings too
    source: TenantName,
    #[command(flatten)]
    new: tenant::Create,
    /// Read the source with this kubeconfig of its own [default: as its admin, which takes the
    /// rights of `kubeveil kubeconfig`]
    #[arg(long, env = "KUBEVEIL_SOURCE_KUBECONFIG", value_name = "FILE")]
    source_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    skipped: Skipped,
    #[command(flatten)]
    gateway: Gateway,
}

impl Cloning {
    pub(super) async fn run(self, host: &Host) -> Result<()> {
        let client = &host.client;
        let name = &self.new.name;
        let source = &self.source;
        let existing = tenant::find(client, name).await?;
        if let Some(existing) = &existing {
            // Whoever may create a tenant can give it these marks, and must not get the source's Secrets so.
            ensure!(
                existing.spec.owner == self.new.owner(client).await?,
                "the tenant {name} exists already, and is another owner's"
            );
            let is_marked = |key| existing.annotations().get(key) == Some(&source.to_string());
            if is_marked(CLONED) {
                return output::print(format!("tenant {name} is a clone of {source} already\n"));
            }
            if !is_marked(CLONING) {
                bail!("the tenant {name} exists already, and is no clone of {source}");
            }
        }

        // The source is read first, so that a caller who may not read it creates nothing.
        let original = tenant::get(client, source).await?;
        let contents = self.read(host, &original).await?;
        let end = if existing.is_some() {
            tenant::await_ready(client, name, self.new.timeout).await?;
            String::new()
        } else {
            self.new.make(client, self.new_tenant(original)).await?
        };

        let session = self.gateway.session(host, name).await?;
        let tally = restore::restore(&session, client, contents, self.new.timeout).await?;
        let finished =
            json!({"metadata": {"annotations": {CLONING: null, CLONED: source.as_str()}}});
        client.tenants().merge(name.as_str(), &finished).await?;
        output::print(format!(
            "tenant {name} cloned from {source}: {tally}{end}\n"
        ))
    }

    async fn read(&self, host: &Host, original: &Tenant) -> Result<Contents> {
        let session = match &self.source_kubeconfig {
            Some(file) => Session::open(host_config(Some(file), None).await?).await,
            None => self.gateway.session(host, &self.source).await,
        };
        let session = session.with_context(|| format!("cannot read the tenant {}", self.source))?;
        ensure!(
            session.tenant.uid() == original.uid(),
            "--source-kubeconfig is not for the tenant {} of this host",
            self.source
        );

        let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
        save::save(&session, original, &mut file).await?;
        file.rewind()?;
        Contents::read(file, &self.skipped.skip)
    }

    fn new_tenant(&self, original: Tenant) -> Tenant {
        let spec = match self.new.template {
            Some(_) => TenantSpec::default(),
            None => settings::for_clone(original.spec),
        };
        let mut tenant = Tenant::new(self.new.name.as_str(), spec);
        tenant
            .annotations_mut()
            .insert(CLONING.into(), self.source.to_string());
        tenant
    }
}
