//! The rights on a tenant's own kinds that hold across the host.
//!
//! No user or service account has them. The gateway gives their group to a caller whom it has
//! authorized, for one call.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::host::HostError;
use crate::host::resources::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES};
use crate::model::api_groups::group_prefix;
use crate::model::host_names::kinds_role;
use crate::model::labels::OWNER_LABEL;
use crate::model::rbac::RBAC_GROUP;
use crate::model::schema::Definitions;

impl Provisioner {
    /// The role is made last and deleted first, so that where it is, its binding is too.
    pub(in crate::guards) async fn keep_kinds_role(
        &self,
        tenant: &TenantEntry,
    ) -> Result<(), HostError> {
        let name = kinds_role(&tenant.name);
        let rules = rules(
            &group_prefix(&tenant.name),
            tenant.resources().schema.definitions(),
        );
        let existing = self.directory.cluster_role_rules(&name);
        if *existing.as_deref().unwrap_or_default() == *rules {
            return Ok(());
        }

        let roles = self.client.api(&CLUSTER_ROLES);
        let bindings = self.client.api(&CLUSTER_ROLE_BINDINGS);
        if rules.is_empty() {
            roles.delete(&name).await?;
            return bindings.delete(&name).await;
        }
        let object = |kind| -> Value {
            json!({
                "apiVersion": format!("{RBAC_GROUP}/v1"),
                "kind": kind,
                "metadata": {"name": name, "labels": {OWNER_LABEL: tenant.name.as_str()}},
            })
        };
        let mut binding = object("ClusterRoleBinding");
        binding["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": name});
        binding["subjects"] = json!([{"apiGroup": RBAC_GROUP, "kind": "Group", "name": name}]);
        bindings.apply(&binding).await?;

        let mut role = object("ClusterRole");
        role["rules"] = json!(rules);
        roles.apply(&role).await?;
        self.directory.await_derived(&name, &rules).await;
        Ok(())
    }
}

/// Reads of all its groups, and writes of its cluster-scoped kinds alone.
fn rules(prefix: &str, definitions: &Definitions) -> Vec<PolicyRule> {
    let rule = |groups: Vec<String>, resources: Vec<String>, verbs: &[&str]| PolicyRule {
        api_groups: Some(groups),
        resources: Some(resources),
        verbs: verbs.iter().map(|verb| (*verb).into()).collect(),
        ..Default::default()
    };
    if definitions.is_empty() {
        return Vec::new();
    }

    let groups = definitions.groups().map(|group| [prefix, group].concat());
    let mut rules = vec![rule(
        groups.collect(),
        vec!["*".into()],
        &["get", "list", "watch"],
    )];
    for definition in definitions.iter().filter(|one| !one.is_namespaced) {
        let resources = ["", "/finalizers", "/scale", "/status"]
            .map(|sub| format!("{}{sub}", definition.plural));
        rules.push(rule(
            vec![[prefix, &definition.group].concat()],
            resources.into(),
            &["*"],
        ));
    }
    rules
}
