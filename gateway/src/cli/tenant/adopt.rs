//! `kubeveil tenant adopt` and `release`. Each writes one record into the Tenant's status. A running
//! gateway does the work, and this waits for it.

mod findings;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use kubeveil_controller::Json;
use kubeveil_program::{confirm_deletion, dns_names};
use tokio::time::{Instant, sleep};

use self::findings::Findings;
use super::{get, state};
use crate::cli::{output, values};
use crate::guards::adoption::{obstacles, own_objects, record};
use crate::host::Client;
use crate::host::resources::NAMESPACES;
use crate::model::tenant::{Adoption, AdoptionPhase, READY, Tenant, TenantName};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
struct Target {
    /// The tenant
    tenant: TenantName,
    /// The namespace, as the host knows it
    #[arg(value_name = "HOST-NAMESPACE", value_parser = namespace_name)]
    namespace: String,
    /// Print what would happen, and change nothing
    #[arg(long, env = "KUBEVEIL_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// How long to wait
    #[arg(long, env = "KUBEVEIL_TIMEOUT", default_value = "5m", value_name = "DURATION", value_parser = values::duration)]
    timeout: Duration,
}

#[derive(Args)]
pub(in crate::cli) struct Adopt {
    #[command(flatten)]
    target: Target,
    /// Go ahead though it has pods or policies that the guards would refuse. They stay, and the
    /// tenant can use them
    #[arg(long, env = "KUBEVEIL_FORCE", value_parser = BoolishValueParser::new())]
    force: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Release {
    #[command(flatten)]
    target: Target,
    /// Do not ask before the tenant's own custom resources there are deleted
    #[arg(long, short, env = "KUBEVEIL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
}

impl Adopt {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let Target {
            tenant: name,
            namespace,
            dry_run,
            ..
        } = &self.target;
        let tenant = get(client, name).await?;
        match tenant.adoption_phase(namespace) {
            None | Some(AdoptionPhase::Refused) => {
                let request = self.check(client, &tenant).await?;
                if *dry_run {
                    return output::print(format!(
                        "namespace {namespace} can be adopted by tenant {name}\n"
                    ));
                }
                self.target.record(client, &tenant, Some(request)).await?;
            }
            Some(AdoptionPhase::Leaving) => {
                bail!(
                    "the namespace is being released; wait for that with `kubeveil tenant release {name} {namespace}`"
                )
            }
            Some(_) if *dry_run => {
                return output::print(format!(
                    "namespace {namespace} is tenant {name}'s already\n"
                ));
            }
            Some(_) => {}
        }

        let tenant = self.target.await_end(client, "adopted").await?;
        match tenant.adoptions().get(namespace) {
            Some(adoption) if adoption.phase == AdoptionPhase::Adopted => {
                output::print(format!("namespace {namespace} adopted by tenant {name}\n"))
            }
            Some(refused) => {
                record(client, &tenant, namespace, None).await?;
                bail!(
                    "the namespace {namespace} cannot be adopted: {}",
                    refused.message
                )
            }
            None => bail!(
                "the namespace {namespace} was not adopted: it was released or deleted meanwhile, the tenant \
                 made one of that name, or the host's Tenant CRD is out of date and needs `kubeveil init`"
            ),
        }
    }

    /// Prints what the adoption changes, and returns the record that asks for it.
    async fn check(&self, client: &Client, tenant: &Tenant) -> Result<Adoption> {
        let Target {
            tenant: name,
            namespace,
            ..
        } = &self.target;
        ensure!(
            tenant.is_ready(),
            "the tenant {name} is not ready, but {}",
            state(tenant)
        );
        let live = client.api(&NAMESPACES).get(namespace).await?;
        let live = live.with_context(|| format!("the host has no namespace {namespace}"))?;
        let obstacles = obstacles(client, name, tenant, &live).await?;
        ensure!(
            obstacles.is_empty(),
            "the namespace {namespace} cannot be adopted:\n  {}",
            obstacles.join("\n  ")
        );

        let findings = Findings::of_adoption(client, name, tenant, &live).await?;
        output::print(findings.to_string())?;
        ensure!(
            self.force || !findings.has_hazards(),
            "the namespace {namespace} has what the guards would refuse; change that, allow it in the \
             Tenant's spec, or give --force"
        );
        Ok(Adoption::new(live.uid(), AdoptionPhase::Requested))
    }
}

impl Release {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let Target {
            tenant: name,
            namespace,
            dry_run,
            ..
        } = &self.target;
        let tenant = get(client, name).await?;
        let live = client.api(&NAMESPACES).get(namespace).await?;
        match tenant.adoptions().get(namespace) {
            // A second run must succeed where the first was cut short after the work was done.
            None => {
                let live =
                    live.with_context(|| format!("the host has no namespace {namespace}"))?;
                if let Some(owner) = crate::host::objects::owner_of(&live) {
                    bail!(
                        "the tenant {name} has not adopted {namespace}, which belongs to the tenant {owner}"
                    );
                }
                if !dry_run {
                    self.target.await_end(client, "released").await?;
                }
                return output::print(format!("namespace {namespace} belongs to no tenant\n"));
            }
            Some(adoption) if adoption.phase == AdoptionPhase::Leaving && !dry_run => {}
            Some(adoption) => {
                ensure!(
                    !live.is_some_and(|live| live.is_terminating()),
                    "the namespace {namespace} is being deleted"
                );
                output::print(Findings::of_release(client, namespace).await?.to_string())?;
                let own = own_objects(client, name, namespace).await?;
                let own = Vec::from_iter(own.iter().map(|(resource, object)| {
                    format!(
                        "{}.{} {}, whose dependents stay",
                        resource.plural,
                        resource.group_version().0,
                        object.name()
                    )
                }));
                if *dry_run {
                    let lines =
                        String::from_iter(own.iter().map(|line| format!("This deletes {line}\n")));
                    return output::print(format!(
                        "{lines}namespace {namespace} can be released\n"
                    ));
                }
                if !own.is_empty() {
                    confirm_deletion(own, self.yes).await?;
                }
                let next = (adoption.phase != AdoptionPhase::Refused)
                    .then(|| Adoption::new(&adoption.uid, AdoptionPhase::Leaving));
                self.target.record(client, &tenant, next).await?;
            }
        }
        let tenant = self.target.await_end(client, "released").await?;
        ensure!(
            tenant.adoption_phase(namespace).is_none(),
            "the namespace {namespace} has been adopted again meanwhile"
        );
        output::print(format!("namespace {namespace} released by tenant {name}\n"))
    }
}

impl Target {
    async fn record(&self, client: &Client, tenant: &Tenant, next: Option<Adoption>) -> Result<()> {
        let is_recorded = record(client, tenant, &self.namespace, next).await?;
        ensure!(
            is_recorded,
            "the tenant {} has changed meanwhile; run this again",
            self.tenant
        );
        Ok(())
    }

    /// Waits until the namespace is in no phase that a gateway takes further, and all replicas know.
    async fn await_end(&self, client: &Client, goal: &str) -> Result<Tenant> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let tenant = get(client, &self.tenant).await?;
            let phase = tenant.adoption_phase(&self.namespace);
            if matches!(
                phase,
                None | Some(AdoptionPhase::Adopted | AdoptionPhase::Refused)
            ) && !tenant.is_renaming()
            {
                return Ok(tenant);
            }
            if Instant::now() > deadline {
                let problem = tenant
                    .condition(READY)
                    .map(|ready| &*ready.message)
                    .filter(|why| !why.is_empty());
                bail!(
                    "the namespace {} is not {goal} after {}: {}; a gateway goes on with it, and a second run waits again",
                    self.namespace,
                    output::roughly(self.timeout),
                    problem.unwrap_or("`kubeveil serve` may not be running"),
                );
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    let name = dns_names::is_label(text).then(|| text.into());
    name.ok_or("a namespace's name has up to 63 lower-case letters, digits and inner hyphens")
}
