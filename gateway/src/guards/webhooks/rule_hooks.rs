//! Tells the host of the webhooks that place tenants' pods, and that keep their Ingress hosts apart.

use anyhow::Result;
use serde_json::{Value, json};

use super::paths::Hook;
use super::registrar::{
    INGRESS_HOSTS_NAME, MUTATING, POD_DEFAULTS_NAME, REPAIR_INTERVAL, Registrar, VALIDATING,
    cel_annotation_differs, configuration, match_conditions, rules,
};
use crate::host;
use crate::model::ingress_hosts::HOST_ANNOTATIONS;
use crate::model::labels::{POD_DEFAULTS_LABEL, TENANT_LABEL};

impl Registrar {
    /// Runs for ever.
    pub(crate) async fn keep_rule_hooks(mut self) {
        loop {
            self.published.mark_unchanged();
            let outcomes = [
                self.register_pod_defaults().await,
                self.register_ingress_hosts().await,
            ];
            for error in outcomes.into_iter().filter_map(Result::err) {
                tracing::warn!("cannot check the webhooks for tenants' rules: {error:#}");
            }
            drop(tokio::time::timeout(REPAIR_INTERVAL, self.published.changed()).await);
        }
    }

    async fn register_pod_defaults(&self) -> Result<()> {
        let mut webhook = self.webhook("defaults.kubeveil.dev", &Hook::PodDefaults);
        webhook["rules"] = rules(&["CREATE"], &["pods"]);
        webhook["namespaceSelector"] = with_labels(&[TENANT_LABEL, POD_DEFAULTS_LABEL]);
        webhook["reinvocationPolicy"] = "IfNeeded".into();
        host::repair(
            &self.client,
            &configuration(MUTATING, POD_DEFAULTS_NAME, vec![webhook]),
        )
        .await
    }

    async fn register_ingress_hosts(&self) -> Result<()> {
        // Other updates, such as that of an address or a finalizer, go on while no gateway runs.
        let renames = HOST_ANNOTATIONS.map(cel_annotation_differs).join(" || ");
        let concerns_us =
            format!("oldObject == null || object.spec != oldObject.spec || {renames}");

        let mut webhook = self.webhook("hosts.kubeveil.dev", &Hook::IngressHosts);
        webhook["rules"] = rules(&["CREATE", "UPDATE"], &["ingresses", "ingresses/status"]);
        webhook["rules"][0]["apiGroups"] = json!(["networking.k8s.io"]);
        webhook["namespaceSelector"] = with_labels(&[TENANT_LABEL]);
        webhook["matchConditions"] = match_conditions(&concerns_us);
        webhook["sideEffects"] = "NoneOnDryRun".into();
        host::repair(
            &self.client,
            &configuration(VALIDATING, INGRESS_HOSTS_NAME, vec![webhook]),
        )
        .await
    }
}

fn with_labels(keys: &[&str]) -> Value {
    let terms = keys
        .iter()
        .map(|key| json!({"key": key, "operator": "Exists"}));
    json!({"matchExpressions": Value::from_iter(terms)})
}
