//! Shorthands for an object's two sides.

use kubeveil_tests::{Client, Value, eventually, json};

use super::{Cluster, Json, NODE};

pub(crate) struct Space<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) name: String,
}

impl Space<'_> {
    pub(crate) fn host_name(&self, name: &str) -> String {
        self.cluster.names().namespaced(&self.name, name)
    }

    pub(crate) fn pair(&self, resource: &str, name: &str) -> Pair {
        let cluster = self.cluster;
        Pair {
            inner: Object::new(cluster.admin(), resource, &self.name, name),
            host: Object::new(
                &cluster.host,
                resource,
                &cluster.namespace,
                &self.host_name(name),
            ),
        }
    }

    #[track_caller]
    pub(crate) fn create(&self, resource: &str, name: &str, object: Value) -> Pair {
        let pair = self.pair(resource, name);
        pair.inner.create(object);
        pair
    }

    /// A pod with one container, and these further fields of its spec.
    #[track_caller]
    pub(crate) fn pod(&self, name: &str, mut spec: Value) -> Pair {
        if !spec.has("containers") {
            spec.push("containers", json!({"name": "app", "image": "app:1"}));
        }
        self.create("pods", name, json!({"spec": spec}))
    }

    /// Waits for an Event about `name` whose message has `text`.
    #[track_caller]
    pub(crate) fn event(&self, name: &str, text: &str) -> Value {
        let path = format!(
            "{}?fieldSelector=involvedObject.name={name}",
            collection("events", &self.name)
        );
        eventually(text, || {
            let events = self.cluster.admin().get(&path).ok();
            events
                .items("items")
                .iter()
                .find(|event| event.text("message").contains(text))
                .cloned()
                .ok_or(events)
        })
    }
}

/// A virtual object and its copy.
pub(crate) struct Pair {
    pub(crate) inner: Object,
    pub(crate) host: Object,
}

impl Pair {
    /// Does a scheduler's work on the host, and waits until the virtual pod is bound.
    #[track_caller]
    pub(crate) fn schedule(&self) {
        let name = self.host.get()["metadata"]["name"].take();
        let binding = json!({"metadata": {"name": name}, "target": {"name": NODE}});
        self.host
            .client
            .post(&format!("{}/binding", self.host.path), &binding)
            .ok();
        self.inner.becomes("spec.nodeName", NODE);
    }

    #[track_caller]
    pub(crate) fn delete(&self) {
        self.inner.delete();
        self.host.goes();
    }
}

pub(crate) struct Object {
    pub(crate) client: Client,
    pub(crate) path: String,
}

impl Object {
    pub(crate) fn new(client: &Client, resource: &str, namespace: &str, name: &str) -> Self {
        Self {
            client: client.clone(),
            path: format!("{}/{name}", collection(resource, namespace)),
        }
    }

    #[track_caller]
    pub(crate) fn create(&self, mut object: Value) -> Value {
        let (collection, name) = self.path.rsplit_once('/').unwrap();
        object.set("metadata.name", name);
        self.client.post(collection, &object).ok()
    }

    /// Waits until it exists.
    #[track_caller]
    pub(crate) fn get(&self) -> Value {
        self.until(|_| true)
    }

    #[track_caller]
    pub(crate) fn until(&self, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(&self.path, || match self.client.get(&self.path) {
            response if response.status == 200 && condition(&response.json()) => {
                Ok(response.json())
            }
            response => Err(response.text()),
        })
    }

    #[track_caller]
    pub(crate) fn becomes(&self, path: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.until(|object| *object.at(path) == value)
    }

    pub(crate) fn exists(&self) -> bool {
        self.client.get(&self.path).status != 404
    }

    #[track_caller]
    pub(crate) fn goes(&self) {
        eventually(&format!("{} to go", self.path), || {
            let response = self.client.get(&self.path);
            if response.status == 404 {
                Ok(())
            } else {
                Err(response.text())
            }
        });
    }

    #[track_caller]
    pub(crate) fn patch(&self, patch: Value) -> Value {
        self.client.patch(&self.path, &patch).ok()
    }

    /// A strategic merge patch of a subresource, or of the object itself.
    #[track_caller]
    pub(crate) fn merge(&self, subresource: &str, patch: Value) -> Value {
        self.get();
        let request = self.client.request(
            "PATCH",
            format!("{}/{subresource}", self.path).trim_end_matches('/'),
        );
        request
            .body("application/strategic-merge-patch+json", patch.to_string())
            .send()
            .ok()
    }

    #[track_caller]
    pub(crate) fn delete(&self) {
        self.client.delete(&self.path).ok();
    }

    #[track_caller]
    pub(crate) fn delete_within(&self, seconds: u32) {
        self.client
            .delete(&format!("{}?gracePeriodSeconds={seconds}", self.path))
            .ok();
    }
}

pub(crate) fn collection(resource: &str, namespace: &str) -> String {
    let root = match resource {
        "ingresses" | "ingressclasses" | "networkpolicies" => "/apis/networking.k8s.io/v1",
        "deployments" | "statefulsets" => "/apis/apps/v1",
        "jobs" => "/apis/batch/v1",
        "apiservices" => "/apis/apiregistration.k8s.io/v1",
        "horizontalpodautoscalers" => "/apis/autoscaling/v2",
        "runtimeclasses" => "/apis/node.k8s.io/v1",
        "endpointslices" => "/apis/discovery.k8s.io/v1",
        "poddisruptionbudgets" => "/apis/policy/v1",
        "priorityclasses" => "/apis/scheduling.k8s.io/v1",
        "storageclasses" => "/apis/storage.k8s.io/v1",
        "certificates" | "issuers" | "clusterissuers" | "backups" => "/apis/example.com/v1",
        _ => "/api/v1",
    };
    if namespace.is_empty() {
        format!("{root}/{resource}")
    } else {
        format!("{root}/namespaces/{namespace}/{resource}")
    }
}
