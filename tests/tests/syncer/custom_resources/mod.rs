//! Custom resources, from the configuration file and from a program that embeds the syncer.

pub(crate) mod certificates;
mod embedded;

use kubeveil_tests::{Client, Value, eventually, json};

use crate::support::{Cluster, Json, Object, collection, host};

fn definition(client: &Client, plural: &str) -> Object {
    let path =
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.example.com");
    Object {
        client: client.clone(),
        path,
    }
}

/// Makes sure that the host serves a kind of the group `example.com`, with any fields.
pub(crate) fn define(kind: &str, scope: &str) {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema, "subresources": {"status": {}}});
    let crd = json!({
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com", "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [version("v1beta1", false), version("v1", true)],
        },
    });
    let made = host().post(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &crd,
    );
    assert!(matches!(made.status, 201 | 409), "{made:?}");
    eventually("the CRD to be served", || {
        host().get(&collection(&plural, "")).result()
    });
}

pub(crate) fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "spec": spec})
}

fn set_status(object: &Object, status: Value) {
    object
        .client
        .patch(
            &format!("{}/status", object.path),
            &json!({"status": status}),
        )
        .ok();
}

#[test]
fn the_hosts_objects_are_mirrored_and_no_tenants_copy_is() {
    const CONFIG: &str = "customResources:
- {crd: clusterissuers.example.com, direction: fromHost, selector: offered=true}
- {crd: issuers.example.com, direction: fromHost, namespace: default}
- {crd: missing.example.com, direction: fromHost}";
    define("ClusterIssuer", "Cluster");
    define("Issuer", "Namespaced");
    let cluster = Cluster::new(host(), "inward", "inward")
        .without_flag("--service-cidr")
        .with_config(CONFIG)
        .started();
    cluster.module_is("host/missing.example.com", "failing", "there is none");

    let make = |kind: &str, namespace: &str, name: &str, labels: Value| {
        let plural = kind.to_lowercase() + "s";
        let mut made = object(kind, json!({"server": "one"}));
        made.set("metadata.labels", labels);
        let on_host = Object::new(host(), &plural, namespace, name);
        on_host.create(made);
        (
            on_host,
            Object::new(
                cluster.admin(),
                &plural,
                if namespace.is_empty() { "" } else { "default" },
                name,
            ),
        )
    };
    let (_, private) = make("ClusterIssuer", "", "private", Value::Null);
    let (public, shown) = make("ClusterIssuer", "", "public", json!({"offered": "true"}));
    let (_, foreign) = make(
        "Issuer",
        "inward",
        "foreign",
        json!({"vcluster.loft.sh/managed-by": "other"}),
    );
    let (local, shown_local) = make("Issuer", "inward", "local", Value::Null);
    set_status(&public, json!({"ready": true}));
    shown.becomes("status.ready", true);
    shown_local.becomes("spec.server", "one");
    assert!(!private.exists() && !foreign.exists());

    shown.patch(json!({"spec": {"server": "two"}}));
    assert_eq!(
        shown.becomes("spec.server", "one").at("spec"),
        public.get().at("spec")
    );
    let deep = format!(
        r#"{{"spec": {{"deep": {}{}}}}}"#,
        "[".repeat(300),
        "]".repeat(300)
    );
    let nested = host()
        .request("PATCH", &local.path)
        .body("application/merge-patch+json", deep)
        .send();
    assert_eq!(nested.status, 200);
    cluster.module_is(
        "host/issuers.example.com",
        "running",
        "nested more than 120",
    );
    make("Issuer", "inward", "later", Value::Null).1.get();
    assert_eq!(host().delete(&local.path).status, 200);
    shown_local.goes();

    // The definition follows the host's, and comes back if the tenant deletes it.
    let copy = definition(cluster.admin(), "clusterissuers");
    definition(host(), "clusterissuers").patch(json!({"spec": {"names": {"shortNames": ["ci"]}}}));
    let served = copy.becomes("spec.names.shortNames", json!(["ci"]));
    assert_eq!(
        served
            .items("spec.versions")
            .iter()
            .filter(|version| version["served"] == true)
            .count(),
        1
    );
    let earlier = shown.get()["metadata"]["uid"].take();
    copy.delete();
    shown.until(|again| again["metadata"]["uid"] != earlier);

    cluster.configure("customResources: [{crd: clusterissuers.example.com, direction: toHost}]");
    shown.goes();
    cluster.module_is("clusterissuers.example.com", "failing", "cluster-scoped");
    assert!(public.exists());
}
