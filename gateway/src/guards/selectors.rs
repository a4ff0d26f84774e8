//! The labels by which the host's own webhooks and policies select namespaces. A tenant that could
//! set one would pass for one of the host's, or escape a check.

use std::fmt::Debug;
use std::sync::Arc;

use kubeveil_controller::{Json, Resource, Scope};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::directory::Directory;
use crate::host::resources::NAMESPACE_SELECTING;
use crate::host::{Cache, Client};
use crate::model::labels::{GUARD_LABEL, OWNER_LABEL, TENANT_LABEL};

/// No tenant can set these, and nearly every policy names them.
const FIXED_KEYS: [&str; 2] = [TENANT_LABEL, "kubernetes.io/metadata.name"];

/// A label that a selector looks at.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Term {
    key: String,
    /// Empty if the selector looks for the key alone.
    values: Vec<String>,
}

impl Term {
    /// The terms of every namespace selector in one of the host's webhooks or policies.
    pub(crate) fn all_in(object: &Value) -> Vec<Self> {
        let mut terms = Vec::new();
        collect(object, &mut terms);
        terms.retain(|term| !FIXED_KEYS.contains(&term.key.as_str()));
        terms
    }

    /// Only the values that are named count. Helm labels a namespace `name: NAME`, and hosts often
    /// select by that key.
    pub(crate) fn names(&self, key: &str, value: &str) -> bool {
        self.key == key
            && (self.values.is_empty() || self.values.iter().any(|named| named == value))
    }
}

#[derive(Clone)]
pub(super) struct HostSelectors {
    kinds: Vec<Cache<Arc<[Term]>>>,
    directory: Directory,
}

impl HostSelectors {
    /// Starts the watches in `tasks`, and returns once they have caught up.
    pub(super) async fn start(
        client: &Client,
        directory: Directory,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let kinds = Vec::from(NAMESPACE_SELECTING.map(|resource| follow(client, &resource, tasks)));
        for kind in &kinds {
            kind.synced().await?;
        }
        Ok(Self { kinds, directory })
    }

    /// Whether an object of the host selects namespaces by this label. Tenants' own
    /// NetworkPolicies do not count.
    pub(super) fn select_by(&self, key: &str, value: &str) -> bool {
        let is_tenants = |object: &str| {
            object
                .split_once('/')
                .is_some_and(|(namespace, _)| self.directory.namespace(namespace).is_some())
        };
        let mut objects = self.kinds.iter().flat_map(|kind| kind.with_prefix(""));
        objects.any(|(object, terms)| {
            terms.iter().any(|term| term.names(key, value)) && !is_tenants(&object)
        })
    }
}

fn follow(client: &Client, resource: &Resource, tasks: &mut JoinSet<()>) -> Cache<Arc<[Term]>> {
    let digest = |object: &Value| {
        let terms = Term::all_in(object);
        (!terms.is_empty()).then(|| terms.into())
    };
    let cache = Cache::new(
        client,
        resource,
        Scope::labelled(format!("!{GUARD_LABEL},!{OWNER_LABEL}")),
    );
    tasks.spawn(cache.follow(digest, |_| ()));
    cache
}

/// All five kinds call the field `namespaceSelector`, each at its own depth.
fn collect(value: &Value, terms: &mut Vec<Term>) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let selector = &value["namespaceSelector"];
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        terms.push(Term {
            key: key.clone(),
            values: vec![text(value)],
        });
    }
    for term in selector.items("matchExpressions") {
        terms.push(Term {
            key: text(&term["key"]),
            values: term.items("values").iter().map(text).collect(),
        });
    }

    match value {
        Value::Array(items) => {
            for item in items {
                collect(item, terms);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                collect(field, terms);
            }
        }
        _ => {}
    }
}
