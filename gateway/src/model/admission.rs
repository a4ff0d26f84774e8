//! A tenant's own admission webhooks, and how the host holds them.
//!
//! A configuration is a real one of the host that has no rules, and so is never called. Each webhook's
//! rules are in an annotation. What the host does call is derived from all of a tenant's together.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kubeveil_controller::Json;
use kubeveil_translate::Resource;
use serde::Deserialize;
use serde_json::Value;

use super::api_groups::{group_prefix, owner_of_group};
use super::stored::stored_field;
use super::tenant::TenantName;
use super::webhook::{Target, review_version};

pub(crate) const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
/// The field of a derived configuration that holds a hash of its webhooks.
pub(crate) const DIGEST: &str = "digest";

/// The host calls mutating webhooks in the order of their configurations' names. With this in front, a
/// tenant's come first, and so cannot undo what the host's own have done.
const SORTED_FIRST: &str = "0.kubeveil.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Mutating,
    Validating,
}

/// What the directory keeps of a configuration.
#[derive(Debug, PartialEq)]
pub(crate) struct Configuration {
    pub(crate) webhooks: Vec<Arc<OwnWebhook>>,
    /// Only a derived one has this, and it has no webhooks.
    pub(crate) digest: Option<String>,
    pub(crate) version: u64,
}

#[derive(Debug, PartialEq)]
pub(crate) struct OwnWebhook {
    /// Tells it from all others of its stage, and fits in a path.
    pub(crate) id: String,
    /// As the tenant wrote it, with the host's defaults and without its `clientConfig`.
    pub(crate) written: Value,
    /// `None` if the gateway cannot call such a `clientConfig`.
    pub(crate) target: Option<Target>,
}

impl Stage {
    pub(crate) const BOTH: [Self; 2] = [Self::Mutating, Self::Validating];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Mutating => "mutating",
            Self::Validating => "validating",
        }
    }
}

impl Configuration {
    pub(crate) fn of(stored: &Value) -> Self {
        let is_derived = stored.name().starts_with(SORTED_FIRST);
        let own = stored
            .items("webhooks")
            .iter()
            .filter(|_| !is_derived)
            .map(|webhook| {
                let mut written = webhook.clone();
                let target = written
                    .remove("clientConfig")
                    .and_then(|config| Target::parse(&config).ok());
                written.set(
                    "rules",
                    stored_field::<Value>(stored, &rules_field(webhook.text("name"))),
                );
                let id = short_hash(&format!("{}/{}", stored.name(), webhook.text("name")));
                Arc::new(OwnWebhook {
                    id,
                    written,
                    target,
                })
            });
        Self {
            webhooks: own.collect(),
            digest: is_derived.then(|| stored_field(stored, DIGEST).unwrap_or_default()),
            version: stored.version(),
        }
    }
}

impl OwnWebhook {
    pub(crate) fn name(&self) -> &str {
        self.written.text("name")
    }

    pub(crate) fn review_version(&self) -> &str {
        review_version(self.written.items("admissionReviewVersions")).unwrap_or("v1")
    }

    pub(crate) fn timeout_seconds(&self) -> u64 {
        self.written["timeoutSeconds"].as_u64().unwrap_or(10)
    }

    /// Whether a rule names this operation on a cluster-scoped resource.
    pub(crate) fn has_rule_for(&self, operation: &str, resource: &Resource) -> bool {
        let has = |rule: &Value, key: &str, wanted: &str| {
            rule.items(key)
                .iter()
                .any(|one| one == "*" || one == wanted)
        };
        let subresource = resource.subresource.as_deref().unwrap_or_default();
        let is_named = |listed: &Value| {
            let listed = listed.as_str().unwrap_or_default();
            let (plural, sub) = listed.split_once('/').unwrap_or((listed, ""));
            ["*", &resource.plural].contains(&plural) && ["*", subresource].contains(&sub)
        };
        self.written.items("rules").iter().any(|rule| {
            rule["scope"] != "Namespaced"
                && has(rule, "operations", operation)
                && has(rule, "apiGroups", &resource.group)
                && has(rule, "apiVersions", &resource.version)
                && rule.items("resources").iter().any(is_named)
        })
    }

    /// Whether the selector in `field` takes an object's labels.
    pub(crate) fn selects(&self, field: &str, object: &Value) -> bool {
        let labels = object
            .entries("metadata.labels")
            .map(|(key, value)| (key.into(), value.into()));
        let selector = LabelSelector::deserialize(&self.written[field]).unwrap_or_default();
        Selector::try_from(selector).is_ok_and(|selector| selector.matches(&labels.collect()))
    }

    pub(crate) fn fails_open(&self) -> bool {
        self.written["failurePolicy"] == "Ignore"
    }
}

/// The field whose annotation holds the rules of the webhook with this name.
pub(crate) fn rules_field(webhook: &str) -> String {
    format!("rules.{}", short_hash(webhook))
}

/// What the host's names for a tenant's configurations start with.
pub(crate) fn configuration_prefix(tenant: &TenantName) -> String {
    group_prefix(tenant)
}

/// The name of the configuration that the host calls, in either stage.
pub(crate) fn derived_configuration(tenant: &TenantName) -> String {
    format!("{SORTED_FIRST}{tenant}")
}

/// The tenant of a configuration, be it its own or the derived one.
pub(crate) fn owner_of_configuration(host_name: &str) -> Option<TenantName> {
    match host_name.strip_prefix(SORTED_FIRST) {
        Some(tenant) => tenant.parse().ok(),
        None => Some(owner_of_group(host_name)?.0),
    }
}

pub(crate) fn short_hash(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let acme = "acme".parse().unwrap();
        assert_eq!(rules_field("abc"), "rules.ba7816bf8f01cfea414140de");
        for name in ["zz.acme--policy", "0.kubeveil.acme"] {
            assert_eq!(owner_of_configuration(name).as_ref(), Some(&acme));
        }
        assert_eq!(derived_configuration(&acme), "0.kubeveil.acme");
    }
}
