//! Tells the watch's echo of a write of our own from news.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use kubeveil_controller::{Json, Key};
use serde_json::Value;

use crate::engine::synced_kind::members_but;

/// The objects that are being written, as they were sent.
#[derive(Default)]
pub(super) struct Echoes(Mutex<HashMap<Key, Arc<Value>>>);

/// An echo is expected until this is dropped. One that comes later counts as news.
pub(super) struct Expected<'a> {
    echoes: &'a Echoes,
    key: Key,
}

impl Echoes {
    pub(super) fn expect(&self, object: Arc<Value>) -> Expected<'_> {
        let key = Key::of(&object);
        self.sent().insert(key.clone(), object);
        Expected { echoes: self, key }
    }

    /// Only the first change can be the echo. What admission has altered on the way is news.
    pub(super) fn is_echo(&self, key: &Key, object: &Value) -> bool {
        let sent = self.sent().remove(key);
        sent.is_some_and(|sent| differ_only_in_version(&sent, object))
    }

    fn sent(&self) -> MutexGuard<'_, HashMap<Key, Arc<Value>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.echoes.sent().remove(&self.key);
    }
}

fn differ_only_in_version(one: &Value, other: &Value) -> bool {
    let metadata = |object| members_but(Value::at(object, "metadata"), "resourceVersion");
    members_but(one, "metadata").eq(members_but(other, "metadata"))
        && metadata(one).eq(metadata(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(version: &str, label: &str, phase: &str) -> Value {
        json!({
            "metadata": {"name": "web", "resourceVersion": version, "labels": {"tier": label}},
            "status": {"phase": phase},
        })
    }

    #[test]
    fn only_the_first_change_is_an_echo_and_only_if_it_is_what_was_sent() {
        let echoes = Echoes::default();
        let key = Key::cluster("web");
        let sent = Arc::new(pod("1", "front", "Running"));
        let echo = pod("2", "front", "Running");

        for (first, is_echo) in [
            (echo.clone(), true),
            (pod("2", "back", "Running"), false),
            (pod("2", "front", "Failed"), false),
        ] {
            let _expected = echoes.expect(sent.clone());
            assert_eq!(echoes.is_echo(&key, &first), is_echo, "{first}");
            assert!(!echoes.is_echo(&key, &echo));
        }

        drop(echoes.expect(sent));
        assert!(!echoes.is_echo(&key, &echo));
    }
}
