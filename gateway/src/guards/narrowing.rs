//! Brings the NetworkPolicies that exist in line with what their tenant may reach now.

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::egress::{REACH, Reach, forget_narrowing};
use super::guard::RESERVED_PREFIX;
use super::{Provisioner, network};
use crate::directory::TenantEntry;
use crate::host::resources::NETWORK_POLICIES;
use crate::host::{Api, HostError, Outcome, poll_until};

impl Provisioner {
    /// Policies named `kubeveil-*` are the gateway's or the operator's, and stay as they are.
    pub(super) async fn narrow_policies(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<(), HostError> {
        let api = self.client.api(&NETWORK_POLICIES).within(namespace);
        let reach = self.reach(tenant);
        let action = format!("narrow the NetworkPolicies of {namespace}");
        poll_until(&action, || async {
            // A policy that cannot be written must not keep the later ones open.
            let mut outcome = Ok(true);
            for stored in api.list().await.trying_to(&action)? {
                match narrow(&api, &reach, stored).await {
                    Err(error) if error.is_race() => outcome = outcome.map(|_| false),
                    Err(error) => outcome = Err(error),
                    Ok(()) => {}
                }
            }
            outcome
        })
        .await
    }
}

async fn narrow(api: &Api, reach: &Reach, mut policy: Value) -> Result<(), HostError> {
    let name = policy.name().to_owned();
    if name.starts_with(RESERVED_PREFIX) || !reach.narrow(&mut policy.clone()) {
        return Ok(());
    }

    // A write of ours would take `spec.egress` from its field manager, and the tenant's next apply
    // would conflict. So we touch an annotation, and let the webhook do the narrowing.
    if name != network::STARTER_NAME {
        let touch = json!({"metadata": {"annotations": {REACH: reach.summary()}}});
        if let Some(touched) = api.merge(&name, &touch).await.unless(422)? {
            policy = touched;
        }
    }

    // The policy still needs narrowing if the webhook was not reached.
    let write = async |mut policy: Value| {
        if !reach.narrow(&mut policy) {
            return Ok(());
        }
        api.replace(&policy).await.map(drop)
    };
    match write(policy.clone()).await {
        // The note has a range that the host does not take.
        Err(error) if error.is(422) => {
            forget_narrowing(&mut policy);
            write(policy).await
        }
        written => written,
    }
}
