//! What is still there, and why.

use std::{
    collections::HashMap,
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde_json::Value;

use super::Target;
use kubeveil_controller::Json;

/// How many objects the long form names.
const MOST_NAMED: usize = 10;

/// The objects that are not gone yet.
///
/// It displays as one line, with the first of them and what holds it. The alternate form, `{:#}`,
/// has a line for each of the first ten.
#[derive(Clone, Debug)]
pub struct Remaining {
    named: Vec<Held>,
    count: usize,
    trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    position: usize,
    name: String,
    holds: Vec<String>,
}

/// The remaining objects by UID, and the last failure to reach the server.
pub(super) struct Ledger(Mutex<(HashMap<String, Held>, Option<String>)>);

impl Remaining {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }
}

impl fmt::Display for Remaining {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.named[..] {
            [] => f.write_str("nothing")?,
            [only] => write!(f, "the {only}")?,
            named if f.alternate() => {
                write!(f, "{} objects:", self.count)?;
                named.iter().try_for_each(|held| write!(f, "\n  {held}"))?;
                if self.count > named.len() {
                    write!(f, "\n  and {} more", self.count - named.len())?;
                }
            }
            [first, ..] => write!(f, "{} objects, such as the {first}", self.count)?,
        }
        self.trouble
            .iter()
            .try_for_each(|trouble| write!(f, "; the last call failed: {trouble}"))
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.holds[..] {
            [] => f.write_str(&self.name),
            holds => write!(f, "{} ({})", self.name, holds.join("; ")),
        }
    }
}

impl Ledger {
    pub(super) fn new(targets: &[Target]) -> Self {
        let entries = targets.iter().enumerate().map(|(position, target)| {
            (
                target.uid.clone(),
                Held {
                    position,
                    name: target.name(),
                    holds: Vec::new(),
                },
            )
        });
        Self(Mutex::new((entries.collect(), None)))
    }

    pub(super) fn has(&self, uid: &str) -> bool {
        self.lock().0.contains_key(uid)
    }

    pub(super) fn strike(&self, uid: &str) {
        self.lock().0.remove(uid);
    }

    pub(super) fn note(&self, uid: &str, object: &Value) {
        if let Some(held) = self.lock().0.get_mut(uid) {
            held.holds = holds(object);
        }
    }

    pub(super) fn set_trouble(&self, trouble: Option<String>) {
        self.lock().1 = trouble;
    }

    pub(super) fn remaining(&self) -> Remaining {
        let (objects, trouble) = &*self.lock();
        let mut all: Vec<_> = objects.values().collect();
        all.sort_unstable();
        let named = all.into_iter().take(MOST_NAMED).cloned().collect();
        Remaining {
            named,
            count: objects.len(),
            trouble: trouble.clone(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, (HashMap<String, Held>, Option<String>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What keeps an object from going. Namespaces, CRDs and Tenants tell of their contents in
/// conditions.
fn holds(object: &Value) -> Vec<String> {
    if !object.is_terminating() {
        return vec!["its deletion has not begun".into()];
    }
    let finalizers = object
        .items("metadata.finalizers")
        .iter()
        .filter_map(Value::as_str);
    let mut holds: Vec<_> = finalizers
        .map(|name| format!("held by the finalizer {name}"))
        .collect();
    if object.at("metadata.deletionGracePeriodSeconds").as_i64() > Some(0)
        && object.has("spec.nodeName")
    {
        holds.push(format!(
            "the node {} has yet to stop it",
            object.text("spec.nodeName")
        ));
    }
    let telling = object
        .items("status.conditions")
        .iter()
        .filter(|condition| {
            let kind = condition.text("type");
            condition.text("reason") == "Terminating"
                || (condition.text("status") == "True"
                    && (kind == "Terminating" || kind.starts_with("Namespace")))
        });
    holds.extend(telling.map(|condition| condition.text("message").replace(char::is_control, " ")));
    holds
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finalizers_contents_and_nodes_are_named() {
        let namespace = json!({
            "metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["a.test/x"]},
            "status": {"conditions": [
                {"type": "NamespaceDeletionContentFailure", "status": "False", "message": "all is well"},
                {"type": "NamespaceContentRemaining", "status": "True", "message": "pods. has 1\ninstance"},
            ]},
        });
        assert_eq!(
            holds(&namespace),
            ["held by the finalizer a.test/x", "pods. has 1 instance"]
        );
        let pod = json!({
            "metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30},
            "spec": {"nodeName": "n1"},
        });
        assert_eq!(holds(&pod), ["the node n1 has yet to stop it"]);
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let held = |position| Held {
            position,
            name: format!("Pod p{position}"),
            holds: vec!["why".into()],
        };
        let objects = (0..12)
            .map(|position| (position.to_string(), held(position)))
            .collect();
        let remaining = Ledger(Mutex::new((objects, None))).remaining();
        assert_eq!(
            remaining.to_string(),
            "12 objects, such as the Pod p0 (why)"
        );
        assert!(format!("{remaining:#}").ends_with("\n  Pod p9 (why)\n  and 2 more"));
    }
}
