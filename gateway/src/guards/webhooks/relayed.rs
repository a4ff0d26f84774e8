//! The configurations by which the host calls the gateway for a tenant's own webhooks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kubeveil_controller::Json;
use kubeveil_translate::NameMap;
use serde_json::{Value, json};

use super::conditions::{Evaluated, condition, costs_controllers, may_be_slow};
use super::paths::Hook;
use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::host::resources::webhooks_of;
use crate::host::{HostError, Outcome, poll_until};
use crate::model::admission::{
    Configuration, DIGEST, OwnWebhook, Stage, derived_configuration, short_hash,
};
use crate::model::api_groups::group_prefix;
use crate::model::inert::key_to_host;
use crate::model::labels::{OWNER_LABEL, TENANT_LABEL};
use crate::model::markers::{POD_SECURITY_LABEL, is_gateways};
use crate::model::stored::STORED_DOMAIN;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const CATCH_UP: Duration = Duration::from_secs(5);
/// For each stage. A controller's worker waits for conditions before the host calls us, where the
/// relay cannot cut it short.
const MAX_COSTLY_CONDITIONS: usize = 3;

impl Provisioner {
    /// Where nothing differs, it calls nobody.
    pub(crate) async fn keep_webhooks(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let mutating = self.keep_stage(tenant, Stage::Mutating).await;
        self.keep_stage(tenant, Stage::Validating)
            .await
            .and(mutating)
    }

    /// Asks whether the host would take these webhooks. It never sees their rules otherwise.
    pub(crate) async fn try_webhooks(
        &self,
        tenant: &TenantEntry,
        stage: Stage,
        webhooks: &[Arc<OwnWebhook>],
    ) -> Result<(), HostError> {
        let trial = json!({"metadata": {"generateName": "kubeveil-trial-"}, "webhooks": self.relayed(tenant, stage, webhooks)});
        self.client
            .api(&webhooks_of(stage))
            .create_dry(&trial)
            .await
            .map(drop)
    }

    async fn keep_stage(&self, tenant: &TenantEntry, stage: Stage) -> Result<(), HostError> {
        let webhooks = self.relayed(tenant, stage, &self.directory.webhooks(&tenant.name, stage));
        let digest = (!webhooks.is_empty()).then(|| short_hash(&json!(webhooks).to_string()));
        if digest == self.directory.derived_webhooks(&tenant.name, stage) {
            return Ok(());
        }

        let name = derived_configuration(&tenant.name);
        let api = self.client.api(&webhooks_of(stage));
        if digest.is_none() {
            return api.delete(&name).await;
        }
        let manifest = json!({
            "metadata": {
                "name": name,
                "labels": {OWNER_LABEL: tenant.name.as_str()},
                "annotations": {format!("{STORED_DOMAIN}{DIGEST}"): json!(digest).to_string()},
            },
            "webhooks": webhooks,
        });
        poll_until(format!("settle the webhooks {name}"), || async {
            let mut manifest = manifest.clone();
            let written = match api.get(&name).await? {
                Some(live) => {
                    manifest.set("metadata.resourceVersion", live.resource_version());
                    api.replace(&manifest).await
                }
                None => api.create(&manifest).await,
            };
            let Some(written) = written.unless_raced()? else {
                return Ok(false);
            };
            // The host's admission learns of it about when we do.
            let is_shown = |seen: Option<&Arc<Configuration>>| {
                seen.is_some_and(|seen| seen.version >= written.version())
            };
            self.directory
                .await_configuration(stage, &name, CATCH_UP, is_shown)
                .await;
            Ok(true)
        })
        .await
    }

    /// The host's own second pass would give the tenant the last word over the host's webhooks. So one
    /// that asks to be called again is listed again, after the rest of the tenant's.
    fn relayed(
        &self,
        tenant: &TenantEntry,
        stage: Stage,
        webhooks: &[Arc<OwnWebhook>],
    ) -> Vec<Value> {
        let followed = webhooks
            .split_last()
            .map_or(&[][..], |(_, followed)| followed);
        let again = followed
            .iter()
            .filter(|one| one.written["reinvocationPolicy"] == "IfNeeded");

        let mut names = HashSet::new();
        let mut costly = 0;
        let each = webhooks.iter().chain(again).enumerate().map(|(position, webhook)| {
            let written = &webhook.written;
            let hook = Hook::Admission(tenant.name.clone(), stage, webhook.id.clone());
            // Messages quote the name, so it changes only where it must be made unique.
            let name = if names.insert(webhook.name()) {
                webhook.name().to_owned()
            } else {
                format!("{position}.{}", webhook.name())
            };
            costly += usize::from(costs_controllers(written));
            let evaluated = if costly > MAX_COSTLY_CONDITIONS || may_be_slow(written) { Evaluated::ForTenant } else { Evaluated::Always };
            let mut relayed = json!({
                "name": name,
                "clientConfig": self.registrar.client_config(&hook),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "rules": Vec::from_iter(written.items("rules").iter().flat_map(|rule| confined_rules(tenant, rule))),
                "namespaceSelector": self.confined_selector(tenant, &written["namespaceSelector"]),
                "matchConditions": [{"name": "applies", "expression": condition(tenant, written.items("matchConditions"), evaluated)}],
            });
            for field in ["failurePolicy", "matchPolicy", "objectSelector", "timeoutSeconds"] {
                relayed[field] = written[field].clone();
            }
            relayed
        });
        each.collect()
    }

    fn confined_selector(&self, tenant: &TenantEntry, written: &Value) -> Value {
        let labels = written.entries("matchLabels");
        let labels =
            labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let mut terms =
            Vec::from_iter(labels.chain(written.items("matchExpressions").iter().cloned()));
        for term in terms.iter_mut().filter(|term| term["key"] == NAME_LABEL) {
            for value in term.items_mut("values") {
                let mut name = tenant
                    .names
                    .namespace_to_host(value.as_str().unwrap_or_default())
                    .unwrap_or_default();
                // The host would refuse a longer value, which no namespace has as its name anyway.
                if name.len() > 63 || name.ends_with('-') {
                    name = "no.namespace".into();
                }
                *value = name.into();
            }
        }
        let mut terms = Vec::from_iter(
            terms
                .into_iter()
                .flat_map(|term| self.with_stored_key(tenant, term)),
        );
        terms
            .push(json!({"key": TENANT_LABEL, "operator": "In", "values": [tenant.name.as_str()]}));
        json!({"matchExpressions": terms})
    }

    /// A label that is reserved is stored under an inert key. What excludes a label must exclude both.
    fn with_stored_key(&self, tenant: &TenantEntry, term: Value) -> Vec<Value> {
        let key = term.text("key");
        if [NAME_LABEL, POD_SECURITY_LABEL].contains(&key) || is_gateways(key) {
            return vec![term];
        }
        let mut inert = term.clone();
        inert.set("key", key_to_host(key));
        if matches!(term.text("operator"), "NotIn" | "DoesNotExist") {
            return vec![term, inert];
        }
        let mut values = term.items("values").iter().filter_map(Value::as_str);
        let is_reserved = self.is_reserved_key(tenant, key)
            || values.any(|value| self.is_selected_label(tenant, key, value));
        vec![if is_reserved { inert } else { term }]
    }
}

/// The selector confines a rule for namespaced objects. It does not apply to others, so a rule for
/// those keeps only the tenant's own groups.
fn confined_rules(tenant: &TenantEntry, written: &Value) -> Vec<Value> {
    let resources = tenant.resources();
    let groups = written.items("apiGroups").iter().filter_map(Value::as_str);
    let groups = Vec::from_iter(groups.map(|group| {
        resources
            .translator
            .names()
            .api_group_to_host(group)
            .into_owned()
    }));

    let prefix = group_prefix(&tenant.name);
    let own = if groups == ["*"] {
        Vec::from_iter(
            resources
                .schema
                .definitions()
                .groups()
                .map(|group| [&prefix, group].concat()),
        )
    } else {
        Vec::from_iter(
            groups
                .iter()
                .filter(|group| group.starts_with(&prefix))
                .cloned(),
        )
    };
    let scoped = |scope: &str, groups: Vec<String>| {
        let mut rule = written.clone();
        rule.set("scope", scope);
        rule.set("apiGroups", groups);
        rule
    };

    let mut rules = Vec::new();
    if written["scope"] != "Cluster" {
        rules.push(scoped("Namespaced", groups));
    }
    if written["scope"] != "Namespaced" && !own.is_empty() {
        rules.push(scoped("Cluster", own));
    }
    rules
}
