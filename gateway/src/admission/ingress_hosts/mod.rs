//! Keeps an Ingress host to one tenant.
//!
//! A watch shows the hosts that are stored. Those that were admitted a moment ago are in the
//! [`Ledger`], which all replicas share.

mod ledger;
mod stored;

use std::collections::BTreeSet;
use std::time::Duration;

use kubeveil_controller::Json;
use kubeveil_program::admission::Review;
use kubeveil_proxy::Status;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::ledger::{Claim, Ledger};
use self::stored::StoredHosts;
use super::{owner_of, tenant_of};
use crate::directory::Directory;
use crate::host::Client;
use crate::model::config::InForce;
use crate::model::ingress_hosts::{hosts_of, overlap};

/// Less than the host waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(18);
/// Each is compared with every host in the cluster.
const MAX_NEW_HOSTS: usize = 256;

pub(crate) struct IngressHosts {
    client: Client,
    directory: Directory,
    config: InForce,
    stored: StoredHosts,
    /// The claims of one replica take turns, and so do not fail each other's writes.
    turn: Mutex<()>,
}

impl IngressHosts {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(crate) async fn start(
        client: &Client,
        directory: Directory,
        config: InForce,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            client: client.clone(),
            directory,
            config,
            stored: StoredHosts::start(client, tasks).await?,
            turn: Mutex::default(),
        })
    }

    pub(super) async fn admit(&self, review: &Review) -> Result<(), Status> {
        let mut hosts = &hosts_of(review.object()) - &hosts_of(review.old_object());
        for shared in &self.config.borrow().shared_ingress_hosts {
            hosts.remove(shared);
        }
        if hosts.is_empty() {
            return Ok(());
        }
        if hosts.len() > MAX_NEW_HOSTS {
            return Err(Status::forbidden(format!(
                "one write can give an Ingress at most {MAX_NEW_HOSTS} new hosts"
            )));
        }

        let tenant = tenant_of(&self.directory, review.namespace()).await?;
        self.refuse_shared_wildcard(&tenant, &hosts)?;
        let claim = Claim::new(
            tenant,
            review.object().uid(),
            review.old_object().version(),
            hosts,
        );
        let claimed = tokio::time::timeout(DEADLINE, self.claim(claim, review.is_dry_run())).await;
        claimed.unwrap_or_else(|_| {
            Err(Status::unavailable(
                "timed out waiting for the record of Ingress hosts",
            ))
        })
    }

    /// It would overlap every host that the other tenant is allowed below it.
    fn refuse_shared_wildcard(&self, tenant: &str, hosts: &BTreeSet<String>) -> Result<(), Status> {
        let is_shared = |wildcard: &&String| {
            self.directory.all_tenants().iter().any(|other| {
                other.name.as_str() != tenant && other.spec().allow.ingress_hosts.contains(wildcard)
            })
        };
        match hosts
            .iter()
            .filter(|host| host.starts_with('*'))
            .find(is_shared)
        {
            Some(wildcard) => Err(Status::forbidden(format!(
                "other tenants are allowed {wildcard} too; name a host below it"
            ))),
            None => Ok(()),
        }
    }

    async fn claim(&self, claim: Claim, is_dry_run: bool) -> Result<(), Status> {
        // The ledger does not limit dry runs, so they must not make others wait.
        let _turn = if is_dry_run {
            None
        } else {
            Some(self.turn.lock().await)
        };
        loop {
            // In this order: a claim that has left the ledger, or that the watch has overtaken, is
            // among the stored hosts by then.
            let ledger = Ledger::read(&self.client).await?;
            let seen = self.stored.recent_versions();
            for other in ledger.claims() {
                let is_open = seen
                    .get(&other.uid)
                    .is_none_or(|version| *version <= other.after);
                if is_open && other.tenant != claim.tenant {
                    refuse_overlap(&claim.hosts, &other.hosts)?;
                }
            }
            self.check_stored(&claim)?;

            if is_dry_run || ledger.add(&self.client, claim.clone()).await? {
                return Ok(());
            }
        }
    }

    fn check_stored(&self, claim: &Claim) -> Result<(), Status> {
        let mut unheld = claim.hosts.clone();
        let mut others = Vec::new();
        for ingress in self.stored.all()? {
            match owner_of(&self.directory, &ingress.namespace) {
                // Tenants that both have a host already can go on using it.
                Some(owner) if owner == claim.tenant => {
                    unheld.retain(|host| !ingress.hosts.contains(host))
                }
                Some(_) => others.push(ingress),
                None => {}
            }
        }
        others
            .iter()
            .try_for_each(|ingress| refuse_overlap(&unheld, &ingress.hosts))
    }
}

/// The refusal names neither the other tenant nor its host.
fn refuse_overlap(wanted: &BTreeSet<String>, taken: &BTreeSet<String>) -> Result<(), Status> {
    match wanted
        .iter()
        .find(|host| taken.iter().any(|other| overlap(host, other)))
    {
        Some(host) => Err(Status::forbidden(format!(
            "the host {host} is taken: an Ingress of another tenant has it, or a host that overlaps it"
        ))),
        None => Ok(()),
    }
}
