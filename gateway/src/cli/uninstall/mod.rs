//! `kubeveil uninstall`. It works whether or not a gateway runs, and decides by what is there, so
//! it can be run again after an interruption.

mod inventory;
mod tenants;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::BoolishValueParser;
use kubeveil_controller::Json;
use kubeveil_program::{Deletion, confirm_deletion};
use serde_json::{Value, json};

use self::inventory::{Inventory, SystemNamespace, bare_system_namespace};
use super::{output, values};
use crate::host::resources::DEFINITIONS;
use crate::host::{Client, Host, Outcome, objects};
use crate::model::host_names::SYSTEM_NAMESPACE;

/// A running gateway may be in the middle of one last repair.
const SWEEPS: usize = 3;

#[derive(Args)]
pub(super) struct Uninstall {
    /// Do not ask
    #[arg(long, short, env = "KUBEVEIL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    /// Print what would be deleted, and change nothing
    #[arg(long, env = "KUBEVEIL_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// How long to wait for each step: the tenants, the installed objects, and the gateway's
    /// namespace
    #[arg(
        long,
        env = "KUBEVEIL_TIMEOUT",
        default_value = "10m",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    timeout: Duration,
}

impl Uninstall {
    pub(super) async fn run(self, host: &Host) -> Result<()> {
        let client = &host.client;
        refuse_while_deployed(client).await?;
        let inventory = Inventory::take(host).await?;
        let system = SystemNamespace::read(client).await?;
        refuse_while_protected(&inventory.tenants)?;
        refuse_while_asleep(&inventory)?;

        let mut names: Vec<_> = inventory.all().map(objects::name).collect();
        match &system {
            SystemNamespace::Ours(namespace) => names.push(objects::name(namespace)),
            SystemNamespace::Shared(why) => {
                eprintln!("The namespace {SYSTEM_NAMESPACE} stays, because {why}.")
            }
            SystemNamespace::Absent => {}
        }
        for namespace in &inventory.adopted {
            eprintln!(
                "The namespace {} stays, because it was adopted.",
                namespace.name()
            );
        }
        if self.dry_run {
            let lines: String = names.iter().map(|name| format!("{name}\n")).collect();
            return output::print(lines);
        }
        if names.is_empty() {
            return output::print("kubeveil is not installed; there is nothing to delete\n");
        }

        eprintln!(
            "The host is {}. A namespace goes with all that is in it.",
            host.config.cluster_url
        );
        confirm_deletion(names, self.yes).await?;
        let removed = self.remove(host, inventory, system).await;
        removed
            .context("kubeveil is not yet uninstalled, and a second run will go on from here")?;
        output::print("kubeveil is uninstalled; stop any `kubeveil serve` that still runs\n")
    }

    /// Tenants go first, so that the admission policies confine them to the end.
    async fn remove(
        &self,
        host: &Host,
        inventory: Inventory,
        system: SystemNamespace,
    ) -> Result<()> {
        let client = &host.client;
        tenants::remove(client, &inventory, self.timeout).await?;
        self.remove_installed(host).await?;
        match system {
            SystemNamespace::Ours(namespace) => self.delete(client, &[namespace]).await,
            SystemNamespace::Shared(_) => {
                // Applying no fields gives up ours, and the host drops those that nobody else has
                // set.
                let bare = bare_system_namespace();
                let applied = client.api_of(&bare).apply(&bare).await;
                applied
                    .map(drop)
                    .context("cannot take our label off the gateway's namespace")
            }
            SystemNamespace::Absent => Ok(()),
        }
    }

    async fn remove_installed(&self, host: &Host) -> Result<()> {
        let client = &host.client;
        for sweep in 0..SWEEPS {
            let left = Inventory::take(host).await?;
            if let Some(new) = left
                .tenants
                .iter()
                .chain(&left.namespaces)
                .chain(&left.adopted)
                .chain(&left.definitions)
                .next()
            {
                bail!("the {} was made meanwhile", objects::name(new));
            }
            if sweep > 0 && left.installed.is_empty() {
                return Ok(());
            }

            // Without its record, a running gateway no longer repairs the rest.
            let (record, rest): (Vec<_>, Vec<_>) = left
                .installed
                .into_iter()
                .chain(left.leases)
                .partition(|object| object["kind"] == "ConfigMap");
            self.delete(client, &record).await?;
            tenants::release_roles(client, &rest).await?;
            for definition in rest
                .iter()
                .filter(|object| object["kind"] == "CustomResourceDefinition")
            {
                unlock(client, definition).await?;
            }
            self.delete(client, &rest).await?;
        }
        bail!("something keeps installing it again; stop every gateway")
    }

    async fn delete(&self, client: &Client, objects: &[Value]) -> Result<()> {
        let mut deletion = Deletion::default();
        for object in objects {
            deletion.add(client.api_of(object).untyped(), object);
        }
        Ok(deletion.run(self.timeout, output::progress).await?)
    }
}

/// Without this annotation, the admission policies refuse to delete the CRD.
async fn unlock(client: &Client, definition: &Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {"kubeveil.dev/uninstalling": ""}}});
    let unlocked = client
        .api(&DEFINITIONS)
        .merge(definition.name(), &patch)
        .await;
    unlocked.trying_to("unlock the CRD").unless(404)?;
    Ok(())
}

fn refuse_while_protected(tenants: &[Value]) -> Result<()> {
    let is_protected = |tenant: &&Value| tenant["spec"]["protected"] == true;
    if let Some(tenant) = tenants.iter().find(is_protected) {
        let name = tenant.name();
        bail!("the tenant {name} is protected; lift that with `kubeveil tenant unprotect {name}`");
    }
    Ok(())
}

/// An adopted namespace stays, and only a gateway can bring back its saved pods and its Jobs.
fn refuse_while_asleep(inventory: &Inventory) -> Result<()> {
    for namespace in &inventory.adopted {
        let owner = objects::owner_of(namespace);
        let is_owner = |tenant: &&Value| {
            owner
                .as_ref()
                .is_some_and(|owner| owner.as_str() == tenant.name())
        };
        if let Some(tenant) = inventory.tenants.iter().find(is_owner)
            && tenant.has("status.sleep")
        {
            let name = tenant.name();
            bail!(
                "the tenant {name} sleeps, so its adopted namespace {} would stay without its pods; run `kubeveil tenant wake {name}` while a gateway runs",
                namespace.name()
            );
        }
    }
    Ok(())
}

/// A deployed gateway's pods would install everything again, and Helm must remove its own objects.
async fn refuse_while_deployed(client: &Client) -> Result<()> {
    let deployments = objects::deployments(client).await?;
    let Some(deployment) = deployments.iter().find(|one| !one.is_terminating()) else {
        return Ok(());
    };
    let namespace = deployment.namespace();
    let name = deployment.name();
    let command = match deployment.annotation("meta.helm.sh/release-name") {
        "" => format!("kubectl delete deployment {name} -n {namespace}"),
        release => format!(
            "helm uninstall {} -n {namespace}",
            shlex::try_quote(release)?
        ),
    };
    bail!(
        "the gateway runs on this host; first run `{command}`, which leaves the tenants' data in \
         place"
    )
}
