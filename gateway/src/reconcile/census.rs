//! Finds the tenants that have more objects than their limit.
//!
//! A ResourceQuota would cost every create a second write, and would count one namespace only. So
//! the gateway asks the host for its totals, which is cheap, and lists a kind only when the totals
//! could hide a tenant past its limit.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::api::{DynamicObject, ListParams, Patch};
use kube::discovery::{self, verbs};
use kube::{Api, Client};
use serde_json::json;

use crate::config::InForce;
use crate::directory::{Directory, TenantEntry};
use crate::host::{Rules, call};
use crate::tenant::Tenant;

const INTERVAL: Duration = Duration::from_secs(15);
/// After this long, the kinds are discovered and counted anew.
const SHELF_LIFE: Duration = Duration::from_secs(600);
const PAGE: u32 = 500;

#[derive(Clone)]
pub(crate) struct Census {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) config: InForce,
}

struct Kind {
    api: Api<DynamicObject>,
    plural: String,
    /// On the whole host, as of now and as of the last count.
    total: u64,
    counted_total: u64,
    by_tenant: HashMap<String, u64>,
}

impl Census {
    /// Runs for ever.
    pub(crate) async fn run(self) {
        let (mut kinds, mut discovered) = (Vec::new(), Instant::now());
        loop {
            tokio::time::sleep(INTERVAL).await;
            let round = async {
                if kinds.is_empty() || discovered.elapsed() > SHELF_LIFE {
                    (kinds, discovered) = (self.discover().await?, Instant::now());
                }
                self.check(&mut kinds).await
            };
            if let Err(error) = round.await {
                tracing::warn!("cannot count tenants' objects: {error:#}");
                kinds.clear();
            }
        }
    }

    async fn check(&self, kinds: &mut [Kind]) -> Result<()> {
        for kind in &mut *kinds {
            kind.update_total().await?;
        }
        let tenants = self.directory.all_tenants();
        let growth: u64 = kinds
            .iter()
            .map(|kind| kind.total.saturating_sub(kind.counted_total))
            .sum();
        let is_in_doubt = |tenant: &TenantEntry| {
            tenant.is_full()
                || objects_of(tenant, kinds) + growth >= tenant.spec().effective_object_limit()
        };
        if !tenants.iter().any(|tenant| is_in_doubt(tenant)) {
            return Ok(());
        }
        for kind in kinds
            .iter_mut()
            .filter(|kind| kind.total != kind.counted_total)
        {
            kind.count().await?;
        }
        for tenant in tenants
            .iter()
            .filter(|tenant| tenant.object().is_admitted())
        {
            let objects = objects_of(tenant, kinds);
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
        let (api, name) = (
            Api::<Tenant>::all(self.client.clone()),
            tenant.name.as_str(),
        );
        let patch = Patch::Merge(json!({"status": {"full": is_full.then_some(true)}}));
        call(
            format!("update the tenant {name}"),
            api.patch_status(name, &Default::default(), &patch),
        )
        .await?;
        Ok(())
    }

    async fn discover(&self) -> Result<Vec<Kind>> {
        let writable = Rules::from(&**self.config.borrow()).writable()?;
        let groups = BTreeSet::from_iter(writable.iter().filter_map(|name| name.split('/').next()));
        let mut kinds = Vec::new();
        // That group shows the core group's Events once more.
        for name in groups.into_iter().filter(|name| *name != "events.k8s.io") {
            let found = async {
                match discovery::group(&self.client, name).await {
                    Err(kube::Error::Discovery(_)) => Ok(None),
                    other => other.map(Some),
                }
            };
            let Some(group) = call(format!("discover the API group {name:?}"), found).await? else {
                continue;
            };
            for (resource, capabilities) in group.resources_by_stability() {
                if capabilities.supports_operation(verbs::LIST)
                    && writable.contains(&format!("{name}/{}", resource.plural))
                {
                    let api = Api::all_with(self.client.clone(), &resource);
                    kinds.push(Kind {
                        api,
                        plural: resource.plural,
                        total: 0,
                        counted_total: 0,
                        by_tenant: HashMap::new(),
                    });
                }
            }
        }
        Ok(kinds)
    }
}

impl Kind {
    async fn update_total(&mut self) -> Result<()> {
        let first = ListParams::default().limit(1);
        let page = call(
            format!("count {}", self.plural),
            self.api.list_metadata(&first),
        )
        .await?;
        self.total = page.items.len() as u64
            + page
                .metadata
                .remaining_item_count
                .unwrap_or(0)
                .unsigned_abs();
        Ok(())
    }

    async fn count(&mut self) -> Result<()> {
        let (mut by_tenant, mut params) = (HashMap::new(), ListParams::default().limit(PAGE));
        loop {
            let page = call(
                format!("list {}", self.plural),
                self.api.list_metadata(&params),
            )
            .await?;
            for namespace in page
                .items
                .iter()
                .filter_map(|item| item.metadata.namespace.as_deref())
            {
                if let Some((tenant, _)) = namespace.split_once("--") {
                    *by_tenant.entry(tenant.to_owned()).or_default() += 1;
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                (self.by_tenant, self.counted_total) = (by_tenant, self.total);
                return Ok(());
            }
        }
    }
}

fn objects_of(tenant: &TenantEntry, kinds: &[Kind]) -> u64 {
    kinds
        .iter()
        .filter_map(|kind| kind.by_tenant.get(tenant.name.as_str()))
        .sum()
}
