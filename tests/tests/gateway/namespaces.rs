//! Namespace objects, which the gateway writes with its own rights.

use kubeveil_tests::{Tenant, json};

const NAMESPACES: &str = "/api/v1/namespaces";

#[test]
fn a_namespace_cannot_be_given_an_owner() {
    let tenant = Tenant::create();
    let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "absent", "uid": "1"}]);
    let new = json!({"metadata": {"name": "owned", "ownerReferences": owners}});
    assert!(
        tenant
            .admin
            .post(NAMESPACES, &new)
            .fails(403)
            .contains("ownerReferences")
    );
    let patch = json!({"metadata": {"ownerReferences": owners}});
    tenant
        .admin
        .kubectl(&format!(
            "patch namespace kube-system --type merge -p {patch}"
        ))
        .fails("ownerReferences");
}

#[test]
fn client_side_apply_can_give_way_to_server_side_apply() {
    let tenant = Tenant::create();
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("namespace.json");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"a": "b"}}});
    std::fs::write(&manifest, namespace.to_string()).unwrap();
    for flags in ["", "--server-side", "--server-side"] {
        tenant
            .admin
            .kubectl(&format!("apply -f {} {flags}", manifest.display()))
            .ok();
    }
    assert!(
        tenant.stored("/api/v1/namespaces/shop")["metadata"]["labels"]["kubeveil.dev/tenant"]
            .is_string()
    );
}

#[test]
fn the_hosts_warnings_reach_the_client() {
    let tenant = Tenant::create();
    let created = tenant.admin.post(
        NAMESPACES,
        &json!({"metadata": {"name": "shop"}, "colour": "red"}),
    );
    assert_eq!(created.status, 201);
    assert!(created.header("warning").contains("colour"));
    let warns = tenant
        .admin
        .get("/api/v1/endpoints")
        .header("warning")
        .contains("deprecated");
    assert_eq!(warns, tenant.host.minor_version() >= 33);
}

#[test]
fn a_missing_namespace_looks_empty_whatever_the_admins_name() {
    let tenant = Tenant::create();
    let list = tenant
        .user("R&D<a>", &["kubeveil:admins"])
        .get("/api/v1/namespaces/absent/configmaps")
        .ok();
    assert_eq!(list["items"], json!([]));
}
