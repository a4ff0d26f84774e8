//! What the directory keeps of a tenant's namespace, and how far its deletion has come.

use std::sync::Arc;

use kubeveil_controller::Json;
use serde_json::Value;

use crate::model::labels::{GUARD_FINALIZER, HELD_RESOURCES, TENANT_LABEL};
use crate::model::markers::{ASKED_LEVEL_LABEL, Markers};
use crate::model::tenant::TenantName;

/// What the gateway keeps of a namespace that has a tenant's prefix, or that a tenant has adopted.
#[derive(Debug, PartialEq)]
pub(crate) struct NamespaceEntry {
    pub(crate) phase: Phase,
    /// Our own labels and annotations, as they are on the host.
    pub(crate) markers: Markers,
    /// The Pod Security level that the tenant has asked for here, or an empty string.
    pub(crate) asked_level: String,
    /// For an adopted one, its tenant and its own UID.
    pub(crate) adopted: Option<(TenantName, String)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Phase {
    Active,
    /// Deleted, but the tenant's objects may still be there.
    Emptying {
        /// What is left, in the words of the host's namespace controller.
        remaining: Option<String>,
    },
    /// Deleted, and nothing is left but the guards that go last.
    Emptied,
}

impl NamespaceEntry {
    pub(super) fn of(namespace: &Value) -> Option<Arc<Self>> {
        let adopted = match TenantName::of_namespace(namespace.name()) {
            Some(_) => None,
            None => Some((
                namespace.label(TENANT_LABEL).parse().ok()?,
                namespace.uid().into(),
            )),
        };
        Some(Arc::new(Self {
            adopted,
            phase: phase(namespace),
            markers: Markers::found_on(namespace),
            asked_level: namespace.label(ASKED_LEVEL_LABEL).into(),
        }))
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.phase != Phase::Active
    }
}

/// Only the namespace controller lists every kind, so its messages are the one full account of what
/// is left.
fn phase(namespace: &Value) -> Phase {
    if !namespace.is_terminating() {
        return Phase::Active;
    }

    let content = true_condition(namespace, "NamespaceContentRemaining");
    let finalizers = true_condition(namespace, "NamespaceFinalizersRemaining");
    let failure = true_condition(namespace, "NamespaceDeletionContentFailure");
    let only_guards_remain =
        lists_only(content, &HELD_RESOURCES) && lists_only(finalizers, &[GUARD_FINALIZER]);
    if failure.is_none() && only_guards_remain {
        Phase::Emptied
    } else {
        Phase::Emptying {
            remaining: failure.or(content).map(str::to_owned),
        }
    }
}

/// The message of the condition of this type, if that condition is true.
fn true_condition<'a>(namespace: &'a Value, kind: &str) -> Option<&'a str> {
    let mut conditions = namespace.items("status.conditions").iter();
    let condition = conditions.find(|one| one["type"] == kind && one["status"] == "True")?;
    condition["message"].as_str()
}

/// Whether a message of the form `TEXT: NAME WORDS, NAME WORDS` has no names but these.
fn lists_only(message: Option<&str>, names: &[&str]) -> bool {
    let Some((_, items)) = message.and_then(|message| message.split_once(": ")) else {
        return false;
    };
    items
        .split(", ")
        .all(|item| names.contains(&item.split(' ').next().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_emptied(content: &str, finalizers: &str) -> bool {
        let content = format!("Some resources are remaining: {content}");
        let finalizers =
            format!("Some content in the namespace has finalizers remaining: {finalizers}");
        let namespace = json!({
            "metadata": {"name": "a--b", "deletionTimestamp": "2026-01-01T00:00:00Z"},
            "status": {"conditions": [
                {"type": "NamespaceContentRemaining", "status": "True", "message": content},
                {"type": "NamespaceFinalizersRemaining", "status": "True", "message": finalizers},
            ]},
        });
        phase(&serde_json::from_value(namespace).unwrap()) == Phase::Emptied
    }

    #[test]
    fn guards_wait_for_everything_else() {
        let guards = "networkpolicies.networking.k8s.io has 1 resource instances, \
            rolebindings.rbac.authorization.k8s.io has 2 resource instances";
        let ours = "kubeveil.dev/last in 3 resource instances";
        assert!(is_emptied(guards, ours));
        assert!(!is_emptied(
            &format!("{guards}, pods. has 1 resource instances"),
            ours
        ));
        assert!(!is_emptied(
            guards,
            &format!("example.test/hold in 1 resource instances, {ours}")
        ));
    }
}
