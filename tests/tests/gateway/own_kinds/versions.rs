//! Versions that a tenant drops, while the host may still have objects in them.

use kubeveil_tests::{Gateway, Host, Tenant, json, wait_until};

use super::{apply, await_established, crd, host_path_of, object, path_of, table, version};
use crate::support::{each, text};

/// On a host of its own, since a fault here stops the deletion of every namespace.
#[test]
fn dropping_a_version_without_migrating_its_objects_holds_up_no_namespace() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let (admin, host) = (&tenant.admin, &tenant.host);
    let mut jars = crd("Jar", "Namespaced");
    let path = path_of(&jars);
    let on_host = host_path_of(&tenant, &jars);
    let host_versions = || {
        let crd = host.get(&on_host).ok();
        Vec::from_iter(each(&crd["spec"]["versions"]).map(|one| text(&one["name"]).to_owned()))
    };
    let list_as_stored = |names: &[&str]| {
        admin.patch(
            &format!("{path}/status"),
            &json!({"status": {"storedVersions": names}}),
        )
    };
    apply(admin, "chart", &jars).ok();
    await_established(admin, &jars);
    wait_until("an object in v1", || {
        admin
            .post(
                "/apis/own.test/v1/namespaces/default/jars",
                &object("Jar", "a"),
            )
            .status
            == 201
    });

    jars["spec"]["versions"] = json!([
        version("v1", false),
        version("v2", true),
        version("v3", false)
    ]);
    apply(admin, "chart", &jars).ok();
    jars["spec"]["versions"] = json!([version("v2", true)]);
    let refusal = apply(admin, "chart", &jars).fails(422);
    assert!(refusal.contains("status.storedVersions[0]"), "{refusal}");
    list_as_stored(&["v2"]).ok();
    apply(admin, "chart", &jars).ok();

    assert_eq!(host_versions(), ["v2", "v1"]);
    assert_eq!(
        admin.get(&path).ok()["spec"]["versions"],
        jars["spec"]["versions"]
    );
    assert!(
        !table(admin).1["rows"][0]["cells"]
            .to_string()
            .contains("v1")
    );
    list_as_stored(&["v1", "v2"]).fails(422);
    let status_in = |version: &str| {
        admin
            .get(&format!(
                "/apis/own.test/{version}/namespaces/default/jars/a"
            ))
            .status
    };
    wait_until("the object to be in v2 alone", || {
        (status_in("v1"), status_in("v2")) == (404, 200)
    });
    host.create_namespace("spare");
    host.delete("/api/v1/namespaces/spare").ok();
    wait_until("the namespace to go", || {
        host.get("/api/v1/namespaces/spare").status == 404
    });

    // Another writer keeps the version, and does not become the manager of the versions by that.
    admin
        .patch(&path, &json!({"metadata": {"labels": {"a": "b"}}}))
        .ok();
    assert_eq!(host_versions(), ["v2", "v1"]);
    jars["spec"]["versions"] = json!([version("v1", false), version("v2", true)]);
    apply(admin, "chart", &jars).ok();
    assert_eq!(
        admin.get(&path).ok()["spec"]["versions"],
        jars["spec"]["versions"]
    );
    admin
        .patch(&path, &json!({"spec": {"versions": [version("v2", true)]}}))
        .ok();
    assert_eq!(host_versions(), ["v2", "v1"]);

    gateway
        .kubeveil(&format!("tenant delete {} --yes", tenant.name))
        .ok();
    host.get(&on_host).fails(404);
}
