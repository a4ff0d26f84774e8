//! Finds the tenants that have more objects than their limit.
//!
//! A ResourceQuota would cost every create a second write, and would count one namespace only. So
//! the gateway asks the host for its totals, which is cheap, and lists a kind only when the totals
//! could hide a tenant past its limit.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::own_objects::OwnObjects;
use crate::directory::{Directory, Owners, TenantEntry};
use crate::host::{Api, Client, writable_kinds};
use crate::model::config::InForce;
use crate::model::host_rules::HostRules;

const INTERVAL: Duration = Duration::from_secs(15);
/// After this long, the kinds are discovered and counted anew.
const SHELF_LIFE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct ObjectCounter {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) config: InForce,
}

/// The objects of one kind.
struct Tally {
    api: Api,
    /// How many the whole host has now.
    total: u64,
    /// How many the whole host had when `by_tenant` was counted.
    counted_total: u64,
    by_tenant: HashMap<String, u64>,
}

impl ObjectCounter {
    /// Runs for ever.
    pub(crate) async fn run(self) {
        let mut tallies = Vec::new();
        let mut discovered = Instant::now();
        let mut own = OwnObjects::default();
        let mut adopted = Vec::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            own.update(&self.client, &self.directory).await;
            // An adoption moves objects between owners, and changes none of the host's totals.
            let adopted_now = self.directory.owners().all_adopted();
            if adopted != adopted_now {
                adopted = adopted_now;
                tallies.clear();
            }
            let round = async {
                if tallies.is_empty() || discovered.elapsed() > SHELF_LIFE {
                    tallies = self.discover().await?;
                    discovered = Instant::now();
                }
                self.check(&mut tallies, &own).await
            };
            if let Err(error) = round.await {
                tracing::warn!("cannot count tenants' objects: {error:#}");
                tallies.clear();
            }
        }
    }

    async fn check(&self, tallies: &mut [Tally], own: &OwnObjects) -> Result<()> {
        for kind in &mut *tallies {
            kind.update_total().await?;
        }

        // At worst, one tenant has made all the objects that are new since the last count.
        let tenants = self.directory.all_tenants();
        let growth: u64 = tallies
            .iter()
            .map(|kind| kind.total.saturating_sub(kind.counted_total))
            .sum();
        let is_in_doubt = |tenant: &TenantEntry| {
            tenant.is_full()
                || objects_of(tenant, tallies) + own.of(tenant) + growth
                    >= tenant.spec().effective_object_limit()
        };
        if !tenants.iter().any(|tenant| is_in_doubt(tenant)) {
            return Ok(());
        }

        for kind in &mut *tallies {
            if kind.total != kind.counted_total {
                kind.count(self.directory.owners()).await?;
            }
        }

        for tenant in &tenants {
            if !tenant.object().is_admitted() {
                continue;
            }
            let objects = objects_of(tenant, tallies) + own.of(tenant);
            let is_full = objects >= tenant.spec().effective_object_limit();
            if is_full != tenant.is_full() {
                tracing::warn!(
                    tenant = tenant.name.as_str(),
                    objects,
                    is_full,
                    "a tenant has crossed its object limit"
                );
                self.record(tenant, is_full).await?;
            }
        }
        Ok(())
    }

    async fn record(&self, tenant: &TenantEntry, is_full: bool) -> Result<()> {
        let patch = json!({"status": {"full": is_full.then_some(true)}});
        self.client
            .tenants()
            .merge_status(tenant.name.as_str(), &patch)
            .await?;
        Ok(())
    }

    async fn discover(&self) -> Result<Vec<Tally>> {
        let rules = HostRules::from(&**self.config.borrow());
        let tally = |kind| Tally {
            api: self.client.discovered(kind).metadata_only(),
            total: 0,
            counted_total: 0,
            by_tenant: HashMap::new(),
        };
        Ok(writable_kinds(&self.client, &rules)
            .await?
            .into_iter()
            .map(tally)
            .collect())
    }
}

impl Tally {
    async fn update_total(&mut self) -> Result<()> {
        self.total = self.api.count().await?;
        Ok(())
    }

    async fn count(&mut self, owners: &Owners) -> Result<()> {
        let mut by_tenant = HashMap::new();
        let add = |object: Value| {
            if let Some(tenant) = owners.of(object.namespace()) {
                *by_tenant.entry(tenant.to_string()).or_default() += 1;
            }
        };
        self.api.for_each(Scope::default(), add).await?;
        self.by_tenant = by_tenant;
        self.counted_total = self.total;
        Ok(())
    }
}

fn objects_of(tenant: &TenantEntry, tallies: &[Tally]) -> u64 {
    tallies
        .iter()
        .filter_map(|kind| kind.by_tenant.get(tenant.name.as_str()))
        .sum()
}
