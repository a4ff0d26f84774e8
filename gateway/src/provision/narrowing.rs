//! Brings the NetworkPolicies that exist in line with what their tenant may reach now.

use kube::Api;
use kube::api::DynamicObject;
use kubeveil_controller::Json;
use serde_json::json;

use super::Provisioner;
use super::guard::Kind;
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
        let (reach, action) = (self.reach(tenant), format!("narrow the NetworkPolicies of {namespace}"));
        poll_until(&action, || async {
            for stored in call(&action, api.list(&Default::default())).await? {
                let mut policy = json!(stored);
                let name = policy.text("metadata.name").to_owned();
                if name.starts_with("kubeveil-") || !reach.narrow(&mut policy) {
                    continue;
                }
                let write = async {
                    let policy = serde_json::from_value(policy).map_err(kube::Error::SerdeError)?;
                    api.replace(&name, &Default::default(), &policy).await
                };
                match call(&action, write).await {
                    Err(error) if error.is(404) || error.is(409) => return Ok(false),
                    written => drop(written?),
                }
            }
            Ok(true)
        })
        .await
    }
}
