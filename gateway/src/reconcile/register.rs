//! Writes down what the admission policies must know about tenants, as the rules of the ClusterRole
//! `kubeveil-register`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Reconciler;
use crate::host::resources::CLUSTER_ROLES;
use crate::host::{HostError, Outcome};
use crate::model::tenant::{AdoptionPhase, Exemption, Tenant, TenantName};

const NAME: &str = "kubeveil-register";
/// For how long we rely on our own last write.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Register {
    written: Mutex<Option<(Value, Instant)>>,
}

impl Reconciler {
    pub(super) async fn update_register(&self) -> Result<(), HostError> {
        let mut written = self.register.written.lock().await;
        let rules = self.register_rules();
        if written
            .as_ref()
            .is_some_and(|(known, at)| *known == rules && at.elapsed() < TRUSTED_FOR)
        {
            return Ok(());
        }

        let patch = json!({"rules": rules});
        let written_now = self.client.api(&CLUSTER_ROLES).merge(NAME, &patch).await;
        written_now.trying_to(format!(
            "update the ClusterRole {NAME}, which `kubeveil init` makes"
        ))?;
        *written = Some((rules, Instant::now()));
        Ok(())
    }

    /// How many tenants each owner has, of those that `counts_in`.
    pub(super) fn tenants_by_owner(
        &self,
        counts_in: fn(&Tenant) -> bool,
    ) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for tenant in self.directory.all_tenants() {
            if let Some(owner) = &tenant.spec().owner
                && counts_in(tenant.object())
            {
                *counts.entry(owner.clone()).or_default() += 1;
            }
        }
        counts
    }

    fn register_rules(&self) -> Value {
        let mut reserved = Vec::new();
        let mut confined = Vec::new();
        let mut adopted = BTreeSet::from_iter(self.directory.owners().all_adopted());
        for tenant in self.directory.all_tenants() {
            reserved.push(tenant.name.to_string());
            for (name, adoption) in tenant.object().adoptions() {
                if adoption.phase != AdoptionPhase::Refused {
                    adopted.insert((name.clone(), tenant.name.clone()));
                }
            }
            let exemptions = &tenant.spec().allow.exemptions;
            if tenant.object().is_admitted() && !exemptions.contains(&Exemption::VolumeSelection) {
                confined.push(tenant.name.to_string());
            }
        }

        let limit = self.config.borrow().tenants_per_owner();
        let stopped = self
            .tenants_by_owner(|_| true)
            .into_iter()
            .filter(|(_, count)| *count >= limit)
            .map(|(owner, _)| owner)
            .collect();

        // A namespace and a tenant can have the same name, so each has verbs of its own.
        let is_confined = |tenant: &TenantName| confined.iter().any(|name| name == tenant.as_str());
        let of_confined = adopted.iter().filter(|(_, tenant)| is_confined(tenant));
        let rules = [
            rule(
                "adopt",
                adopted.iter().map(|(name, _)| name.clone()).collect(),
            ),
            rule(
                "hold",
                adopted
                    .iter()
                    .map(|(name, tenant)| format!("{tenant}:{name}"))
                    .collect(),
            ),
            rule(
                "confine-adopted",
                of_confined.map(|(name, _)| name.clone()).collect(),
            ),
            rule("reserve", reserved),
            rule("confine", confined),
            rule("stop", stopped),
            rule(
                "pull",
                Vec::from_iter(self.hosts_image.as_deref().map(repository)),
            ),
        ];
        rules.into_iter().flatten().collect()
    }
}

/// `None` without names, since such a rule would hold for all.
fn rule(verb: &str, names: Vec<String>) -> Option<Value> {
    if names.is_empty() {
        return None;
    }
    Some(json!({
        "apiGroups": ["kubeveil.dev"],
        "resources": ["register"],
        "verbs": [verb],
        "resourceNames": names,
    }))
}

/// An image without its tag and digest, which differ between replicas during a rollout.
fn repository(image: &str) -> String {
    let name = image.split('@').next().unwrap_or(image);
    match name.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => repository.into(),
        _ => name.into(),
    }
}
