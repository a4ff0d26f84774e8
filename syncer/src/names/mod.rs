//! How virtual names, label keys and selectors become the host's. These formulas are a stored
//! format.

pub(crate) mod markers;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use kubeveil_controller::{Json, Key, Resource};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::resources::paths;

/// The names of one virtual cluster on the host.
#[derive(Clone, Debug)]
pub struct Names {
    pub(crate) cluster: String,
    pub(crate) host_namespace: String,
    signature: String,
}

impl Names {
    /// For the virtual cluster `name`, which runs its pods in `target_namespace`.
    pub fn new(name: impl Into<String>, target_namespace: impl Into<String>) -> Self {
        let cluster = name.into();
        let host_namespace = target_namespace.into();
        Self {
            signature: fit(format!("{host_namespace}-x-{cluster}")),
            cluster,
            host_namespace,
        }
    }

    /// The host's name for a namespaced object.
    pub fn namespaced(&self, namespace: &str, name: &str) -> String {
        fit(format!("{name}-x-{namespace}-x-{}", self.cluster))
    }

    /// The host's name for a cluster-scoped object.
    pub fn cluster_scoped(&self, name: &str) -> String {
        fit(format!(
            "vcluster-{name}-x-{}-x-{}",
            self.host_namespace, self.cluster
        ))
    }

    pub(crate) fn host_key(&self, key: &Key) -> Key {
        match &*key.namespace {
            "" => Key::cluster(self.cluster_scoped(&key.name)),
            namespace => self.on_host(self.namespaced(namespace, &key.name)),
        }
    }

    pub(crate) fn on_host(&self, name: impl Into<String>) -> Key {
        Key::new(&self.host_namespace, name)
    }

    /// The Secret with a pod's tokens. With one `-x-`, no virtual object's host name can be the
    /// same.
    pub(crate) fn token_secret(&self, pod_uid: &str) -> String {
        fit(format!("token-{pod_uid}-x-{}", self.cluster))
    }

    pub(crate) fn is_token_secret(&self, secret: &Value) -> bool {
        self.token_secret(secret.annotation(markers::POD_UID)) == secret.name()
    }

    /// What stands for this virtual cluster outside its host namespace.
    pub(crate) fn signature(&self) -> &str {
        &self.signature
    }

    pub(crate) fn managed_by(&self, resource: &Resource) -> &str {
        if resource.namespaced {
            &self.cluster
        } else {
            &self.signature
        }
    }

    /// The host's form of a name in cluster DNS, such as `db.shop.svc.cluster.local`. Any other
    /// name gives `None`.
    pub(crate) fn service_domain(&self, name: &str) -> Option<String> {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let within = [".svc", ".svc.cluster", ".svc.cluster.local"]
            .iter()
            .find_map(|end| name.strip_suffix(end))?;
        let (front, namespace) = within.rsplit_once('.')?;
        if (front, namespace) == ("kubernetes", "default") {
            return Some(format!(
                "{}.{}.svc.cluster.local",
                self.cluster, self.host_namespace
            ));
        }

        let (pod, service) = front.split_at(front.rfind('.').map_or(0, |dot| dot + 1));
        Some(format!(
            "{pod}{}.{}.svc.cluster.local",
            self.namespaced(namespace, service),
            self.host_namespace
        ))
    }

    /// The label selector of our copies, and of what the host's controllers make from them.
    pub(crate) fn copies_selector(&self, resource: &Resource) -> String {
        format!("{}={}", markers::MANAGED_BY, self.managed_by(resource))
    }

    /// The label selector of other virtual clusters' copies.
    pub(crate) fn neighbours_selector(&self, resource: &Resource) -> String {
        format!(
            "{0},{0}!={1}",
            markers::MANAGED_BY,
            self.managed_by(resource)
        )
    }

    /// The virtual object that a host object is our copy of.
    ///
    /// Other controllers copy metadata, so the markers must lead back to this very name and kind.
    pub(crate) fn origin(&self, resource: &Resource, host: &Value) -> Option<Key> {
        let key = Key::new(
            host.annotation(markers::OBJECT_NAMESPACE),
            host.annotation(markers::OBJECT_NAME),
        );
        let is_ours = host.label(markers::MANAGED_BY) == self.managed_by(resource)
            && marks_kind(host.annotation(markers::OBJECT_KIND), resource)
            && self.host_key(&key) == Key::of(host);
        is_ours.then_some(key)
    }

    /// Keys that mean something on the host are renamed, so that a tenant can neither forge nor
    /// match them.
    pub(crate) fn label_key<'a>(&self, key: &'a str) -> Cow<'a, str> {
        if key == "release" || key.starts_with(markers::PREFIX) {
            self.hashed_key("label", key).into()
        } else {
            key.into()
        }
    }

    /// The key under which a pod carries a label of its virtual Namespace.
    pub(crate) fn namespace_label_key(&self, key: &str) -> String {
        self.hashed_key("ns-label", key)
    }

    fn hashed_key(&self, sort: &str, key: &str) -> String {
        fit(format!(
            "{}{sort}-{}-x-{}",
            markers::PREFIX,
            self.cluster,
            digest(key)
        ))
    }

    /// The host's form of a selector of objects in one virtual namespace, or in any.
    pub(crate) fn selector(&self, selector: &Value, namespace: Option<&str>) -> Value {
        let mut mapped = Value::Null;
        extend_selector(&mut mapped, selector, |key| {
            self.label_key(key).into_owned()
        });
        mapped["matchLabels"][markers::MANAGED_BY] = self.cluster.as_str().into();
        if let Some(namespace) = namespace {
            mapped["matchLabels"][markers::NAMESPACE] = namespace.into();
        }
        mapped
    }

    /// The host's selector for the pods that match `pods`, in the virtual namespaces that match
    /// `namespaces`.
    pub(crate) fn selector_across(&self, pods: &Value, namespaces: &Value) -> Value {
        let mut mapped = self.selector(pods, None);
        extend_selector(&mut mapped, namespaces, |key| self.namespace_label_key(key));
        mapped
    }

    pub(crate) fn labels(&self, object: &Value) -> Map<String, Value> {
        object
            .entries(paths::LABELS)
            .map(|(key, value)| (self.label_key(key).into_owned(), value.into()))
            .collect()
    }
}

fn extend_selector(selector: &mut Value, with: &Value, map_key: impl Fn(&str) -> String) {
    for (key, value) in with.entries("matchLabels") {
        selector["matchLabels"][map_key(key)] = value.into();
    }
    for expression in with.items("matchExpressions") {
        let mut mapped = expression.clone();
        mapped["key"] = map_key(expression.text("key")).into();
        selector.push("matchExpressions", mapped);
    }
}

/// A kind as Go prints it.
pub(crate) fn kind_marker(resource: &Resource) -> String {
    let (group, version) = resource.group_version();
    format!("{group}/{version}, Kind={}", resource.kind)
}

/// Whether a marker names this group and kind. The version does not count, because a custom
/// resource's may have changed since the copy was made.
fn marks_kind(marker: &str, resource: &Resource) -> bool {
    let parts = marker
        .split_once('/')
        .and_then(|(group, rest)| Some((group, rest.split_once(", Kind=")?.1)));
    parts == Some((resource.group_version().0, &resource.kind))
}

/// The first ten hex digits of the SHA-256.
pub(crate) fn digest(text: &str) -> String {
    let [a, b, c, d, e, ..]: [u8; 32] = Sha256::digest(text).into();
    format!("{:010x}", u64::from_be_bytes([0, 0, 0, a, b, c, d, e]))
}

/// Shortens a name to 63 bytes.
pub(crate) fn fit(name: String) -> String {
    if name.len() <= 63 {
        return name;
    }
    let stem = &name[..name.floor_char_boundary(52)];
    // The cut may leave a dot at the end, and no word of a name may start with a hyphen.
    format!("{stem}-{}", digest(&name)).replace(".-", "-")
}
