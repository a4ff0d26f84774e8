//! Groups in the protobuf of built-in kinds.

use bytes::Bytes;
use kubeveil_tests::{Client, Tenant, Value, json};

use super::{CRDS, GROUP};
use crate::support::PROTOBUF;

#[track_caller]
fn read(client: &Client, path: &str) -> Bytes {
    let response = client
        .request("GET", path)
        .header("accept", PROTOBUF)
        .send();
    assert_eq!(response.header("content-type"), PROTOBUF, "{response:?}");
    response.body
}

#[test]
fn what_is_read_and_written_back_is_stored_as_it_was() {
    let tenant = Tenant::create();
    let owner = json!({"apiVersion": "own.test/v1", "kind": "Pot", "name": "a", "uid": "1"});
    let claim = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Mi"}},
        "dataSource": {"apiGroup": GROUP, "kind": "Pot", "name": "a"},
        "dataSourceRef": {"apiGroup": GROUP, "kind": "Pot", "name": "a"},
    });
    let rules = json!([{"apiGroups": [GROUP, "*"], "resources": ["pots"], "verbs": ["get"]}]);
    let cases = [
        (
            "api/v1",
            "configmaps",
            json!({"metadata": {"ownerReferences": [owner]}}),
            "/metadata/ownerReferences",
        ),
        (
            "api/v1",
            "persistentvolumeclaims",
            json!({"spec": claim}),
            "/spec",
        ),
        (
            "api/v1",
            "resourcequotas",
            json!({"spec": {"hard": {"count/pots.own.test": "1", "count/pans.own.test": "2"}}}),
            "/spec",
        ),
        (
            "api/v1",
            "events",
            json!({"involvedObject": owner}),
            "/involvedObject",
        ),
        (
            "apis/rbac.authorization.k8s.io/v1",
            "roles",
            json!({"rules": rules}),
            "/rules",
        ),
    ];
    for (api, plural, mut object, pointer) in cases {
        object["metadata"]["name"] = "a".into();
        let collection = format!("/{api}/namespaces/default/{plural}");
        let created = tenant.admin.post(&collection, &object).ok();
        let path = format!("{collection}/a");
        let stored = tenant.stored(&path).pointer(pointer).cloned();
        assert!(
            plural == "roles"
                || Value::from(stored.clone())
                    .to_string()
                    .contains(&tenant.host_group(GROUP)),
            "{stored:?}"
        );

        let written = kubeveil_tests::eventually("no controller to get in between", || {
            let message = read(&tenant.admin, &path);
            assert!(String::from_utf8_lossy(&message).contains(GROUP));
            tenant
                .admin
                .request("PUT", &path)
                .body(PROTOBUF, message)
                .send()
                .result()
        });
        assert_eq!(
            written.pointer(pointer),
            created.pointer(pointer),
            "{plural}"
        );
        assert_eq!(
            tenant.stored(&path).pointer(pointer),
            stored.as_ref(),
            "{plural}"
        );
    }
}

#[test]
fn a_crd_means_the_same_in_protobuf() {
    let tenant = Tenant::create();
    let mut definition = super::crd_in("wire.example.org", "Pot", "Namespaced");
    definition["spec"]["names"]["shortNames"] = json!(["pt"]);
    let properties = json!({
        "size": {"type": "number", "minimum": 0, "maximum": 1.5, "exclusiveMaximum": true, "multipleOf": 0.25},
        "name": {"type": "string", "default": "", "enum": ["", "a"], "nullable": true, "maxLength": 9, "pattern": "a?"},
        "port": {"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]},
        "tags": {"type": "object", "additionalProperties": {"type": "string"}, "x-kubernetes-map-type": "atomic"},
        "lids": {
            "type": "array", "maxItems": 3, "default": [], "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"],
            "items": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer", "format": "int32"}}},
        },
    });
    let version = &mut definition["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"] = json!({
        "type": "object", "description": "A pot.", "properties": properties,
        "x-kubernetes-validations": [{"rule": "has(self.size)", "message": "no size", "reason": "FieldValueRequired"}],
    });
    version["subresources"] = json!({"status": {}, "scale": {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"}});
    version["additionalPrinterColumns"] =
        json!([{"name": "Size", "type": "number", "jsonPath": ".size", "priority": 1}]);

    let encoded = tenant
        .host
        .request("POST", &format!("{CRDS}?dryRun=All"))
        .header("accept", PROTOBUF)
        .json(&definition)
        .send();
    let expected = tenant
        .host
        .post(&format!("{CRDS}?dryRun=All"), &definition)
        .ok();
    let created = tenant
        .admin
        .request("POST", CRDS)
        .body(PROTOBUF, encoded.body)
        .send()
        .ok();
    assert_eq!(created["spec"], expected["spec"]);
}
