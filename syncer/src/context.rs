//! What every kind needs: the names, the settings, and the caches of both sides.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use kubeveil_controller::{Api, Cache, Json, Resource, Scope};
use serde_json::{Value, json};

use crate::{
    Names, Options,
    names::markers,
    resources::SECRETS,
    switches::{Switch, Switches},
};

pub(crate) struct Context {
    pub(crate) names: Names,
    pub(crate) options: Options,
    pub(crate) switches: Switches,
    pub(crate) anchor: Anchor,
    pub(crate) inner: Side,
    pub(crate) host: Side,
}

impl Context {
    pub(crate) fn syncs(&self, switch: Switch) -> bool {
        self.switches.has(switch)
    }

    /// The virtual cluster's objects.
    pub(crate) fn originals(&self, resource: &Resource) -> Arc<Cache> {
        // Helm's release records are large, many, and never mounted.
        let fields = (*resource == SECRETS).then(|| "type!=helm.sh/release.v1".to_owned());
        self.inner.cache(resource, Scope { fields, ..Scope::default() })
    }

    /// The host's objects that carry our label.
    pub(crate) fn copies(&self, resource: &Resource) -> Arc<Cache> {
        let labels = Some(format!("{}={}", markers::MANAGED_BY, self.names.managed_by(resource)));
        self.host.cache(resource, Scope { labels, ..self.host_scope(resource) })
    }

    /// All that the syncer may see of a resource on the host.
    pub(crate) fn host_scope(&self, resource: &Resource) -> Scope {
        Scope {
            namespace: resource.namespaced.then(|| self.names.host_namespace.clone()),
            ..Scope::default()
        }
    }
}

/// One API server. Kinds that read the same objects share one cache of them.
pub(crate) struct Side {
    client: kube::Client,
    caches: Mutex<HashMap<(Resource, Scope), Arc<Cache>>>,
}

impl Side {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, caches: Mutex::default() }
    }

    pub(crate) fn api(&self, resource: &Resource) -> Api {
        Api::new(self.client.clone(), resource.clone())
    }

    /// Only the caches that were asked for before the kinds start are filled.
    pub(crate) fn cache(&self, resource: &Resource, scope: Scope) -> Arc<Cache> {
        let mut caches = self.caches.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = caches.entry((resource.clone(), scope.clone()));
        entry.or_insert_with(|| Arc::new(Cache::new(self.api(resource), scope))).clone()
    }

    pub(crate) fn caches(&self) -> Vec<Arc<Cache>> {
        self.caches.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

/// The host Service that is named after the virtual cluster: the address of its API, and the owner of its objects.
#[derive(Clone, Debug)]
pub(crate) struct Anchor {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) ip: String,
}

impl Anchor {
    pub(crate) fn of(service: &Value) -> Self {
        let [name, uid, ip] =
            ["metadata.name", "metadata.uid", "spec.clusterIP"].map(|path| service.text(path).to_owned());
        Self { name, uid, ip }
    }

    /// As a controller, because `kubectl drain` refuses pods that have none.
    pub(crate) fn owner_references(&self) -> Value {
        json!([{"apiVersion": "v1", "kind": "Service", "name": self.name, "uid": self.uid, "controller": true}])
    }
}
