//! Brings the NetworkPolicies that exist in line with what their tenant may reach now.

use kube::Api;
use kube::api::{DynamicObject, Patch};
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::egress::{REACH, Reach, forget_narrowing};
use super::guard::Kind;
use super::{Provisioner, network};
use crate::directory::TenantEntry;
use crate::host::{HostError, call, poll_until};

impl Provisioner {
    /// Those named `kubeveil-*` are the gateway's or the operator's, and stay as they are.
    pub(super) async fn narrow_policies(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<(), HostError> {
        let resource = Kind::NetworkPolicy.resource();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let (reach, action) = (
            self.reach(tenant),
            format!("narrow the NetworkPolicies of {namespace}"),
        );
        poll_until(&action, || async {
            // A policy that cannot be written must not keep the later ones open.
            let mut outcome = Ok(true);
            for stored in call(&action, api.list(&Default::default())).await? {
                match narrow(&api, &reach, json!(stored), &action).await {
                    Err(error) if error.is(404) || error.is(409) => {
                        outcome = outcome.map(|_| false)
                    }
                    Err(error) => outcome = Err(error),
                    Ok(()) => {}
                }
            }
            outcome
        })
        .await
    }
}

async fn narrow(
    api: &Api<DynamicObject>,
    reach: &Reach,
    mut policy: Value,
    action: &str,
) -> Result<(), HostError> {
    let name = policy.text("metadata.name").to_owned();
    if name.starts_with("kubeveil-") || !reach.narrow(&mut policy.clone()) {
        return Ok(());
    }
    // What the webhook changes stays with its field manager. A write of ours would make the next
    // apply conflict.
    if name != network::STARTER_NAME {
        let touch = Patch::Merge(json!({"metadata": {"annotations": {REACH: reach.summary()}}}));
        match call(action, api.patch(&name, &Default::default(), &touch)).await {
            Err(error) if error.is(422) => {}
            touched => policy = json!(touched?),
        }
    }
    let write = async |mut policy: Value| {
        if !reach.narrow(&mut policy) {
            return Ok(());
        }
        let policy = serde_json::from_value(policy).map_err(kube::Error::SerdeError)?;
        api.replace(&name, &Default::default(), &policy)
            .await
            .map(drop)
    };
    match call(action, write(policy.clone())).await {
        // The note has a range that the host does not take.
        Err(error) if error.is(422) => {
            forget_narrowing(&mut policy);
            call(action, write(policy)).await
        }
        written => written,
    }
}
