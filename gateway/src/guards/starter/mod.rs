//! Withdraws the starting allowance from the pods and directions that a tenant's own policies
//! select. Policies only add permissions, so with it in place none of them would deny anything.
//!
//! What is left may take several selectors. The starter policy has the first, and policies that it
//! owns have the others. Once the tenant has edited or deleted the starter, those go, and no more
//! is done.

mod parts;
mod pods;
mod policy;
mod watch;

use kubeveil_controller::Json;
use serde_json::{Value, json};

use self::parts::Part;
use self::policy::Allowance;
pub(super) use self::watch::PolicyWatch;
use super::Provisioner;
use super::guard::{GuardKind, RESERVED_PREFIX};
use super::network::STARTER_NAME;
use crate::directory::TenantEntry;
use crate::host::resources::NETWORK_POLICIES;
use crate::host::{HostError, Outcome, poll_until};

pub(super) const PART_PREFIX: &str = "kubeveil-starter-";

impl Provisioner {
    pub(super) async fn create_starter_policy(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<(), HostError> {
        let policy = self.allowance(tenant).starter(&Part::whole());
        self.guards
            .create(namespace, GuardKind::NetworkPolicy, &policy)
            .await
            .map(drop)
    }

    /// Calls nobody unless the namespace's policies, or the tenant's reach, have changed.
    pub(super) async fn fit_starter_policy(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<(), HostError> {
        let reach = self.reach(tenant).summary();
        let Some(state) = self.policies.unsettled(namespace, &reach) else {
            return Ok(());
        };
        let allowance = self.allowance(tenant);
        let action = format!("fit the starter policy of {namespace} to the tenant's own");
        poll_until(action, || async {
            let fitted = self.try_to_fit(&allowance, namespace).await;
            Ok(fitted.unless_raced()?.is_some())
        })
        .await?;
        self.policies.settle(namespace, state);
        Ok(())
    }

    async fn try_to_fit(&self, allowance: &Allowance, namespace: &str) -> Result<(), HostError> {
        let api = self.client.api(&NETWORK_POLICIES).within(namespace);
        let stored = api.list().await?;
        let named = |name: &str| stored.iter().find(|policy| policy.name() == name);
        let is_own = |policy: &&Value| {
            policy.name() != STARTER_NAME && !policy.name().starts_with(RESERVED_PREFIX)
        };

        let mut wanted = Vec::new();
        if let Some(starter) = named(STARTER_NAME)
            && let Some(current) = allowance.unedited_part(starter)
        {
            let own = Vec::from_iter(stored.iter().filter(is_own));
            let mut parts = parts::uncovered(&own);
            let first = parts.remove(0);
            // With an owner, a part goes with the starter even while no gateway runs.
            let owner = json!({
                "apiVersion": starter["apiVersion"],
                "kind": starter["kind"],
                "name": STARTER_NAME,
                "uid": starter.uid(),
            });
            for part in parts {
                let mut policy = allowance.part(&part);
                policy.set("metadata.ownerReferences", json!([owner]));
                wanted.push(policy);
            }

            // What is new comes before what is old goes, so that no bystander is cut off between.
            let mut outcome = Ok(());
            for policy in wanted.iter().filter(|new| named(new.name()).is_none()) {
                let created = self
                    .guards
                    .create(namespace, GuardKind::NetworkPolicy, policy);
                outcome = outcome.and(created.await.map(drop));
            }
            if first != current {
                api.replace(&allowance.refitted(starter, &first)).await?;
            }
            self.remove_parts(namespace, &stored, &wanted).await?;
            return outcome;
        }
        self.remove_parts(namespace, &stored, &wanted).await
    }

    /// A part's name follows from its spec. One with another owner is made anew by the round that
    /// its removal starts.
    async fn remove_parts(
        &self,
        namespace: &str,
        stored: &[Value],
        wanted: &[Value],
    ) -> Result<(), HostError> {
        let api = self.client.api(&NETWORK_POLICIES).within(namespace);
        for part in stored {
            let is_wanted = |new: &Value| {
                new.name() == part.name()
                    && new.at("metadata.ownerReferences") == part.at("metadata.ownerReferences")
            };
            if part.name().starts_with(PART_PREFIX) && !wanted.iter().any(is_wanted) {
                api.delete(part.name()).await?;
            }
        }
        Ok(())
    }

    fn allowance(&self, tenant: &TenantEntry) -> Allowance {
        Allowance {
            tenant: tenant.name.clone(),
            blocked: self.network().blocked_cidrs,
            reach: self.reach(tenant),
        }
    }
}
