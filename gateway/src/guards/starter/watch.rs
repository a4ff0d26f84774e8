//! Tells in which namespaces the starter policy needs a look.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::directory::Queue;
use crate::guards::network::STARTER_NAME;
use crate::host::resources::NETWORK_POLICIES;
use crate::host::{Cache, Client};
use crate::model::labels::GUARD_LABEL;

#[derive(Clone, PartialEq, Hash)]
struct Seen {
    version: String,
    is_whole_starter: bool,
}

/// Clones share their state.
#[derive(Clone)]
pub(in crate::guards) struct PolicyWatch {
    policies: Cache<Seen>,
    /// For each namespace, a hash of the state that the starter was last fitted to.
    settled: Arc<Mutex<HashMap<String, u64>>>,
}

impl PolicyWatch {
    /// Starts the watch in `tasks`, and returns once it has listed everything.
    pub(in crate::guards) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let not_guards = Scope::labelled(format!("!{GUARD_LABEL}"));
        let watch = Self {
            policies: Cache::new(client, &NETWORK_POLICIES, not_guards),
            settled: Arc::default(),
        };
        let shared = watch.clone();
        let queue = queue.clone();
        let changed = move |key: &str| {
            let namespace = key.split('/').next().unwrap_or_default();
            shared.settled().remove(namespace);
            queue.push_owner_of(namespace);
        };
        tasks.spawn(watch.policies.follow(|policy| Some(see(policy)), changed));
        watch.policies.synced().await?;
        Ok(watch)
    }

    /// The namespace's state, unless there is nothing to do in it.
    pub(super) fn unsettled(&self, namespace: &str, reach: &str) -> Option<u64> {
        let policies = self.policies.with_prefix(&format!("{namespace}/"));
        if policies.iter().all(|(_, seen)| seen.is_whole_starter) {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        (policies, reach).hash(&mut hasher);
        let state = hasher.finish();
        (self.settled().get(namespace) != Some(&state)).then_some(state)
    }

    pub(super) fn settle(&self, namespace: &str, state: u64) {
        self.settled().insert(namespace.into(), state);
    }

    fn settled(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.settled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// In every namespace, since any can be adopted.
fn see(policy: &Value) -> Seen {
    Seen {
        version: policy.resource_version().into(),
        is_whole_starter: policy.name() == STARTER_NAME
            && *policy.at("spec.podSelector") == json!({})
            && policy.items("spec.policyTypes").len() == 2,
    }
}
