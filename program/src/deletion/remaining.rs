//! What is still there, and why.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kubeveil_controller::Json;
use serde_json::Value;

use super::Target;

/// How many objects the long form names.
const MOST_NAMED: usize = 10;

/// The objects that are not gone yet.
///
/// It displays as one line, with the first of them and what holds it. The alternate form, `{:#}`,
/// has a line for each of the first ten.
#[derive(Clone, Debug)]
pub struct Remaining {
    named: Vec<Pending>,
    count: usize,
    last_error: Option<String>,
}

/// An object that is not gone yet.
#[derive(Clone, Debug)]
struct Pending {
    /// Its place in the order in which the objects were added, and are named.
    position: usize,
    name: String,
    blockers: Vec<String>,
}

/// How far a deletion has come. All of its batches report here.
pub(super) struct Tracker(Mutex<State>);

struct State {
    /// By UID.
    pending: HashMap<String, Pending>,
    /// The last failure to reach the server, unless a list has succeeded since.
    last_error: Option<String>,
}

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
                for object in named {
                    write!(f, "\n  {object}")?;
                }
                if self.count > named.len() {
                    write!(f, "\n  and {} more", self.count - named.len())?;
                }
            }
            [first, ..] => write!(f, "{} objects, such as the {first}", self.count)?,
        }
        if let Some(error) = &self.last_error {
            write!(f, "; the last call failed: {error}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.blockers[..] {
            [] => f.write_str(&self.name),
            blockers => write!(f, "{} ({})", self.name, blockers.join("; ")),
        }
    }
}

impl Tracker {
    pub(super) fn new(targets: &[Target]) -> Self {
        let mut pending = HashMap::new();
        for (position, target) in targets.iter().enumerate() {
            let object = Pending {
                position,
                name: target.name(),
                blockers: Vec::new(),
            };
            pending.insert(target.uid.clone(), object);
        }
        Self(Mutex::new(State {
            pending,
            last_error: None,
        }))
    }

    pub(super) fn is_remaining(&self, uid: &str) -> bool {
        self.lock().pending.contains_key(uid)
    }

    pub(super) fn mark_gone(&self, uid: &str) {
        self.lock().pending.remove(uid);
    }

    /// Notes what keeps an object from going, given its latest state.
    pub(super) fn update(&self, uid: &str, object: &Value) {
        if let Some(pending) = self.lock().pending.get_mut(uid) {
            pending.blockers = blockers(object);
        }
    }

    pub(super) fn set_last_error(&self, error: Option<String>) {
        self.lock().last_error = error;
    }

    pub(super) fn remaining(&self) -> Remaining {
        let state = self.lock();
        let mut all: Vec<_> = state.pending.values().collect();
        all.sort_unstable_by_key(|object| object.position);
        Remaining {
            named: all.into_iter().take(MOST_NAMED).cloned().collect(),
            count: state.pending.len(),
            last_error: state.last_error.clone(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What keeps an object from going.
fn blockers(object: &Value) -> Vec<String> {
    if !object.is_terminating() {
        return vec!["its deletion has not begun".into()];
    }

    let mut blockers = Vec::new();
    let finalizers = object.items("metadata.finalizers");
    for name in finalizers.iter().filter_map(Value::as_str) {
        blockers.push(format!("held by the finalizer {name}"));
    }

    let has_grace_period = object.at("metadata.deletionGracePeriodSeconds").as_i64() > Some(0);
    if let Some(node) = object.at("spec.nodeName").as_str()
        && has_grace_period
    {
        blockers.push(format!("the node {node} has yet to stop it"));
    }

    for condition in object.items("status.conditions") {
        if explains_the_wait(condition) {
            // A tenant may have written the message, which must not steer the terminal.
            blockers.push(condition.text("message").replace(char::is_control, " "));
        }
    }
    blockers
}

/// Namespaces, CRDs and Tenants say in conditions which of their contents remain.
fn explains_the_wait(condition: &Value) -> bool {
    let kind = condition.text("type");
    condition.text("reason") == "Terminating"
        || (condition.text("status") == "True"
            && (kind == "Terminating" || kind.starts_with("Namespace")))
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
                {
                    "type": "NamespaceDeletionContentFailure",
                    "status": "False",
                    "message": "all is well",
                },
                {
                    "type": "NamespaceContentRemaining",
                    "status": "True",
                    "message": "pods. has 1\ninstance",
                },
            ]},
        });
        assert_eq!(
            blockers(&namespace),
            ["held by the finalizer a.test/x", "pods. has 1 instance"]
        );
        let pod = json!({
            "metadata": {
                "deletionTimestamp": "2026-01-01T00:00:00Z",
                "deletionGracePeriodSeconds": 30,
            },
            "spec": {"nodeName": "n1"},
        });
        assert_eq!(blockers(&pod), ["the node n1 has yet to stop it"]);
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let pod = |position| Pending {
            position,
            name: format!("Pod p{position}"),
            blockers: vec!["why".into()],
        };
        let state = State {
            pending: (0..12)
                .map(|position| (position.to_string(), pod(position)))
                .collect(),
            last_error: None,
        };
        let remaining = Tracker(Mutex::new(state)).remaining();
        assert_eq!(
            remaining.to_string(),
            "12 objects, such as the Pod p0 (why)"
        );
        assert!(format!("{remaining:#}").ends_with("\n  Pod p9 (why)\n  and 2 more"));
    }
}
