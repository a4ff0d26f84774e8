//! What several modules need.

use kubeveil_tests::{Client, Value, eventually, json};

pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(crate) const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
/// The ConfigMaps of [`create_marked`], in all namespaces. More of the query can follow.
pub(crate) const MARKED: &str = "/api/v1/configmaps?labelSelector=marked";

/// One version of a resource that discovery shows.
#[derive(Debug)]
pub(crate) struct Discovered {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) plural: String,
    pub(crate) is_namespaced: bool,
    pub(crate) verbs: Vec<String>,
    /// The group, version and kind of its objects, as OpenAPI spells them.
    pub(crate) kind: Value,
    pub(crate) subresources: Vec<(String, Value)>,
}

impl Discovered {
    /// `RESOURCE[.GROUP]`
    pub(crate) fn qualified(&self) -> String {
        format!("{}.{}", self.plural, self.group)
            .trim_end_matches('.')
            .into()
    }

    /// `/api/VERSION` or `/apis/GROUP/VERSION`
    pub(crate) fn api(&self) -> String {
        match &*self.group {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        }
    }
}

/// Aggregated discovery, flattened.
pub(crate) fn discover(client: &Client) -> Vec<Discovered> {
    let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let documents = ["/api", "/apis"].map(|path| {
        client
            .request("GET", path)
            .header("accept", accept)
            .send()
            .ok()
    });
    let mut found = Vec::new();
    for group in documents
        .iter()
        .flat_map(|document| each(&document["items"]))
    {
        for version in each(&group["versions"]) {
            let group = text(&group["metadata"]["name"]);
            let name = text(&version["version"]);
            let kind = |resource: &Value| match &resource["responseKind"] {
                own if text(&own["version"]).is_empty() => {
                    json!({"group": group, "version": name, "kind": own["kind"]})
                }
                other => other.clone(),
            };
            found.extend(each(&version["resources"]).map(|resource| {
                Discovered {
                    group: group.into(),
                    version: name.into(),
                    plural: text(&resource["resource"]).into(),
                    is_namespaced: resource["scope"] == "Namespaced",
                    verbs: each(&resource["verbs"])
                        .map(|verb| text(verb).into())
                        .collect(),
                    kind: kind(resource),
                    subresources: each(&resource["subresources"])
                        .map(|sub| (text(&sub["subresource"]).into(), kind(sub)))
                        .collect(),
                }
            }));
        }
    }
    found
}

/// The elements of an array that may be absent.
pub(crate) fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A string that may be absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The path of a namespace's ConfigMaps.
pub(crate) fn configmaps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

/// Creates a ConfigMap that [`MARKED`] selects, unlike those of the host's controllers.
#[track_caller]
pub(crate) fn create_marked(client: &Client, namespace: &str, name: &str) -> Value {
    client
        .post(
            &configmaps(namespace),
            &json!({"metadata": {"name": name, "labels": {"marked": "yes"}}}),
        )
        .ok()
}

/// The resourceVersion of an object or list.
pub(crate) fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

/// Installs a namespaced CRD on the host unless it is there, and waits until it is served.
pub(crate) fn install_crd(host: &Client, group: &str, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "description": "A sample.", "x-kubernetes-preserve-unknown-fields": true});
    let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
        }],
    }});
    let created = host.post(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &crd,
    );
    assert!(matches!(created.status, 201 | 409), "{created:?}");
    eventually("the CRD to be served", || {
        host.get(&format!("/apis/{group}/v1/{plural}")).result()
    });
}
