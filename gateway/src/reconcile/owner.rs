//! Lets a pipeline list and watch the tenants that it owns. RBAC has no "own", so each gets a role
//! that names it.

use anyhow::Result;
use serde_json::{Value, json};

use super::Reconciler;
use crate::directory::TenantEntry;
use crate::host::{self, objects};
use crate::model::rbac::RBAC_GROUP;

impl Reconciler {
    pub(super) async fn show_to_owner(&self, tenant: &TenantEntry) -> Result<()> {
        let name = format!("kubeveil-owner:{}", tenant.name);
        let object = |kind| -> Value {
            json!({
                "apiVersion": format!("{RBAC_GROUP}/v1"),
                "kind": kind,
                "metadata": {"name": name, "ownerReferences": [tenant.object().owner_reference()]},
            })
        };
        let mut role = object("ClusterRole");
        let mut binding = object("ClusterRoleBinding");

        let Some(owner) = &tenant.spec().owner else {
            // Only a change of the spec can have removed an owner. Other rounds need no call.
            let may_have_had_one =
                tenant.object().metadata.generation > Some(1) && !tenant.object().is_ready();
            if may_have_had_one {
                objects::remove(&self.client, &binding).await?;
            }
            return Ok(());
        };

        role["rules"] = json!([{
            "apiGroups": ["kubeveil.dev"],
            "resources": ["tenants"],
            "resourceNames": [tenant.name.as_str()],
            "verbs": ["get", "list", "watch"],
        }]);
        binding["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": name});
        binding["subjects"] = json!([{"apiGroup": RBAC_GROUP, "kind": "User", "name": owner}]);

        host::overwrite(&self.client, &role).await?;
        host::overwrite(&self.client, &binding).await
    }
}
