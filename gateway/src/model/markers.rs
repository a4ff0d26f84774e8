//! The labels and annotations of a tenant's namespaces: ours, and the keys that a tenant may not
//! touch.

use std::collections::BTreeMap;

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::labels::{ADOPTED_ANNOTATION, POD_DEFAULTS_LABEL, POD_VIEW_LABEL, TENANT_LABEL};
use super::tenant::{Allow, PodSecurity, Sleep, Tenant, TenantName, rule_annotations, rule_keys};

pub(crate) const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";
/// The inert form of that label: the level that the tenant has asked for in one namespace.
pub(crate) const ASKED_LEVEL_LABEL: &str = "pod-security.kubernetes.io.inert.kubeveil.dev/enforce";

/// Where a namespace has this, the admission policies refuse all of the tenant's writes.
const SUSPENDED_LABEL: &str = "kubeveil.dev/suspended";
/// Where a namespace has this, they refuse its new objects.
const FULL_LABEL: &str = "kubeveil.dev/full";
/// Where a namespace has this, they refuse its new pods and Jobs.
pub(crate) const ASLEEP_LABEL: &str = "kubeveil.dev/asleep";
/// Lists the keys that came from `spec.namespaceLabels`, so that a label can be taken off again.
const CHOSEN_LABELS: &str = "kubeveil.dev/tenant-labels";
/// Where a namespace has this, they refuse the tenant's writes until a guard has been made. It is
/// never among a tenant's markers, so a repair takes it off.
pub(crate) const AWAITING_GUARD_LABEL: &str = "kubeveil.dev/awaiting-guard";
const LABELS: [&str; 8] = [
    POD_DEFAULTS_LABEL,
    ASLEEP_LABEL,
    TENANT_LABEL,
    POD_SECURITY_LABEL,
    POD_VIEW_LABEL,
    SUSPENDED_LABEL,
    FULL_LABEL,
    AWAITING_GUARD_LABEL,
];

/// Not even `spec.allow.namespaceLabels` opens these.
const OURS: &[&str] = &["kubeveil.dev", "pod-security.kubernetes.io"];

/// These decide only what the tenant itself is told.
const WARNING_LABELS: [&str; 2] = [
    "pod-security.kubernetes.io/warn",
    "pod-security.kubernetes.io/warn-version",
];

/// Keys, and domains of keys, by which Kubernetes or widespread webhooks and network plugins treat
/// a namespace differently.
const RESERVED: &[&str] = &[
    "k8s.io",
    "kubernetes.io",
    "admissions.enforcer",
    "azure.com",
    "cattle.io",
    "cilium.io",
    "control-plane",
    "gatekeeper.sh",
    "istio-injection",
    "istio.io",
    "kuma.io",
    "kyverno.io",
    "linkerd.io",
    "openshift.io",
    "projectcalico.org",
];

/// The ordinary keys within reserved domains. The API server itself resets the name label.
const ORDINARY: &[&str] = &[
    "app.kubernetes.io",
    "applyset.kubernetes.io",
    "config.k8s.io",
    "config.kubernetes.io",
    "kubectl.kubernetes.io",
    "kubernetes.io/change-cause",
    "kubernetes.io/description",
    "kubernetes.io/metadata.name",
];

/// The labels and annotations that the gateway keeps on a namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Markers {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Markers {
    /// What a new namespace of `tenant` must be born with, so that no moment passes without the
    /// host's policies.
    pub(crate) fn of(name: &TenantName, tenant: &Tenant) -> Self {
        let level = match tenant.spec.pod_security {
            PodSecurity::Privileged => "privileged",
            PodSecurity::Baseline => "baseline",
            PodSecurity::Restricted => "restricted",
        };
        let mut labels = vec![(TENANT_LABEL, name.as_str()), (POD_SECURITY_LABEL, level)];
        if tenant.spec.pod_view == Some(false) {
            labels.push((POD_VIEW_LABEL, "false"));
        }
        if tenant.spec.suspended {
            labels.push((SUSPENDED_LABEL, "true"));
        }
        if tenant.is_full() {
            labels.push((FULL_LABEL, "true"));
        }
        if tenant.spec.has_pod_defaults() {
            labels.push((POD_DEFAULTS_LABEL, "true"));
        }
        let rules = rule_annotations(&tenant.spec.placement, &tenant.spec.restrict);
        let adopted = (ADOPTED_ANNOTATION, tenant.held_namespaces().join(","));
        if tenant.sleep().is_some_and(Sleep::is_wanted) {
            labels.push((ASLEEP_LABEL, "true"));
        }
        let chosen = &tenant.spec.namespace_labels;
        labels.extend(chosen.iter().map(|(key, value)| (&**key, &**value)));
        let chosen = Vec::from_iter(chosen.keys().map(String::as_str)).join(",");
        let lists = allowances(&tenant.spec.allow)
            .chain([(CHOSEN_LABELS, chosen)])
            .chain(rules)
            .chain([adopted])
            .filter(|(_, list)| !list.is_empty());
        Self {
            labels: labels
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            annotations: lists.map(|(key, list)| (key.into(), list)).collect(),
        }
    }

    /// The Pod Security level.
    pub(crate) fn level(&self) -> &str {
        self.labels
            .get(POD_SECURITY_LABEL)
            .map_or("", |level| level)
    }

    /// For a namespace whose tenant has asked for this level. Only a stricter one counts.
    pub(crate) fn tightened_to(&self, asked: &str) -> Self {
        let mut markers = self.clone();
        if strictness(asked) > strictness(self.level()) {
            markers
                .labels
                .insert(POD_SECURITY_LABEL.into(), asked.into());
        }
        markers
    }

    /// The markers that a namespace has on the host.
    pub(crate) fn found_on(namespace: &Value) -> Self {
        let pick = |map: &str, key: &str| {
            Some((
                key.to_owned(),
                namespace["metadata"][map][key].as_str()?.to_owned(),
            ))
        };
        Self {
            labels: label_keys(namespace.annotation(CHOSEN_LABELS))
                .filter_map(|key| pick("labels", key))
                .collect(),
            annotations: annotation_keys()
                .filter_map(|key| pick("annotations", key))
                .collect(),
        }
    }

    pub(crate) fn remove_from(namespace: &mut Value) {
        let chosen = namespace.annotation(CHOSEN_LABELS).to_owned();
        let labels = label_keys(&chosen).map(|key| ("/metadata/labels", key));
        let annotations = annotation_keys().map(|key| ("/metadata/annotations", key));
        for (map, key) in labels.chain(annotations) {
            if let Some(Value::Object(entries)) = namespace.pointer_mut(map) {
                entries.remove(key);
            }
        }
    }

    /// A merge patch that sets these markers in place of those that were `found`.
    pub(crate) fn patch(&self, found: &Self) -> Value {
        let annotations: BTreeMap<_, _> = annotation_keys()
            .map(|key| (key, self.annotations.get(key)))
            .collect();
        let present = found
            .labels
            .keys()
            .chain(self.labels.keys())
            .map(String::as_str);
        let labels: BTreeMap<_, _> = present
            .chain(LABELS)
            .map(|key| (key, self.labels.get(key)))
            .collect();
        json!({"metadata": {"labels": labels, "annotations": annotations}})
    }
}

/// Our own keys, and those in the comma list `chosen`.
fn label_keys(chosen: &str) -> impl Iterator<Item = &str> {
    chosen.split_terminator(',').chain(LABELS)
}

/// The annotations through which the admission policies learn what a tenant may use, with their
/// comma lists.
pub(crate) fn allowances(allow: &Allow) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let exemptions: Vec<_> = allow
        .exemptions
        .iter()
        .map(|exemption| format!("{exemption:?}"))
        .collect();
    [
        (
            "kubeveil.dev/allowed-csi-drivers",
            allow.csi_drivers.join(","),
        ),
        (
            "kubeveil.dev/allowed-egress-cidrs",
            allow.egress_cidrs.join(","),
        ),
        (
            "kubeveil.dev/allowed-ingress-snippets",
            allow.ingress_snippets.join(","),
        ),
        (
            "kubeveil.dev/allowed-volume-types",
            allow.volume_types.join(","),
        ),
        ("kubeveil.dev/allowed-exemptions", exemptions.join(",")),
        (
            "kubeveil.dev/allowed-max-priority",
            allow
                .max_priority
                .map(|most| most.to_string())
                .unwrap_or_default(),
        ),
        (
            "kubeveil.dev/allowed-ingress-hosts",
            allow.ingress_hosts.join(","),
        ),
        (
            "kubeveil.dev/allowed-priority-classes",
            allow.priority_classes.join(","),
        ),
        (
            "kubeveil.dev/allowed-service-types",
            allow.service_types.join(","),
        ),
        (
            "kubeveil.dev/allowed-tolerations",
            allow.tolerations.join(","),
        ),
    ]
    .into_iter()
}

fn annotation_keys() -> impl Iterator<Item = &'static str> {
    allowances(&Allow::default())
        .map(|(key, _)| key)
        .chain(rule_keys())
        .chain([ADOPTED_ANNOTATION])
        .chain([CHOSEN_LABELS])
}

/// Orders Pod Security levels. What is no level comes before all of them.
pub(crate) fn strictness(level: &str) -> Option<usize> {
    ["privileged", "baseline", "restricted"]
        .iter()
        .position(|known| *known == level)
}

/// Whether the key says whose a namespace is, or what it may do. A tenant must see these as they
/// are, so they have no inert form.
pub(crate) fn is_gateways(key: &str) -> bool {
    covers("kubeveil.dev", key) || key == "kubernetes.io/metadata.name"
}

/// Whether a tenant is barred from this label or annotation key. `configured` has the operator's
/// further keys and domains.
pub(crate) fn is_reserved(key: &str, configured: &[String], allow: &Allow) -> bool {
    let is_in = |patterns: &[&str]| patterns.iter().any(|pattern| covers(pattern, key));
    let is_for_warnings = WARNING_LABELS.contains(&key);
    if is_in(OURS) && !is_for_warnings {
        return true;
    }
    if allow.namespace_labels.iter().any(|allowed| allowed == key) {
        return false;
    }

    let is_configured = configured.iter().any(|pattern| covers(pattern, key));
    is_configured || (is_in(RESERVED) && !is_in(ORDINARY) && !is_for_warnings)
}

/// Whether `pattern` is the key itself, its domain, or a parent of its domain. Case is ignored,
/// since annotation keys may have capitals in their domain.
fn covers(pattern: &str, key: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let key = key.to_ascii_lowercase();
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_in_domain = domain
        .strip_suffix(&pattern)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    key == pattern || is_in_domain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_keys_are_free_and_powerful_ones_are_not() {
        let reserved = |key| {
            is_reserved(
                key,
                &["tier".into(), "corp.example".into()],
                &Allow::default(),
            )
        };
        for key in [
            "team",
            "name",
            "app.kubernetes.io/managed-by",
            "meta.helm.sh/release-name",
            "notk8s.io/x",
        ] {
            assert!(!reserved(key), "{key}");
        }
        assert!(!reserved(
            "kubectl.kubernetes.io/last-applied-configuration"
        ));
        for key in [
            "kubeveil.dev/tenant",
            "Kubeveil.Dev/x",
            "pod-security.kubernetes.io/enforce-version",
            "resource.kubernetes.io/admin-access",
            "resource.k8s.io/admin-access",
            "scheduler.alpha.kubernetes.io/node-selector",
            "kubernetes.azure.com/managedby",
            "istio-injection",
            "tier",
            "net.corp.example/zone",
        ] {
            assert!(reserved(key), "{key}");
        }
    }

    #[test]
    fn a_tenant_can_be_allowed_any_key_but_ours() {
        let keys = ["istio-injection", TENANT_LABEL, POD_SECURITY_LABEL];
        let mut allow = Allow::default();
        allow.namespace_labels = keys.map(String::from).into();
        assert_eq!(
            keys.map(|key| is_reserved(key, &[], &allow)),
            [false, true, true]
        );
    }
}
