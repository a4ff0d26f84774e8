//! Server-side applies, whose managers own the gateway's annotations too.

use kubeveil_tests::{Tenant, Value, eventually, json};

use super::{CRDS, apply, await_established, crd, object, path_of};

fn described(mut crd: Value, text: &str) -> Value {
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = text.into();
    crd
}

fn without_versions(mut crd: Value) -> Value {
    crd["spec"].as_object_mut().unwrap().remove("versions");
    crd
}

#[test]
fn a_crd_stays_counted_whichever_manager_lets_go_of_its_versions() {
    let tenant = Tenant::with_spec(json!({"crdLimit": {"count": 1}}));
    let admin = &tenant.admin;
    let cups = crd("Cup", "Cluster");
    apply(admin, "a", &cups).ok();
    let mut patched = described(cups.clone(), "patched");
    admin
        .patch(&path_of(&cups), &json!({"spec": patched["spec"]}))
        .ok();
    apply(admin, "a", &without_versions(cups.clone())).ok();
    admin.post(CRDS, &crd("Mug", "Cluster")).fails(403);

    // The host drops a false flag, so the second apply shares the versions, and takes the summary.
    patched["spec"]["versions"][0]["deprecated"] = false.into();
    apply(admin, "a&force=true", &patched).ok();
    patched["spec"]["versions"] = admin.get(&path_of(&cups)).ok()["spec"]["versions"].take();
    apply(admin, "b&force=true", &patched).ok();
    apply(admin, "b", &without_versions(cups)).ok();
    admin.post(CRDS, &crd("Mug", "Cluster")).fails(403);
}

#[test]
fn those_who_leave_the_versions_alone_do_not_conflict_with_their_manager() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let mut cups = crd("Cup", "Cluster");
    cups["spec"]["versions"][0]["deprecated"] = false.into();
    apply(admin, "chart", &cups).ok();
    let mut labelled = without_versions(cups.clone());
    labelled["metadata"]["labels"] = json!({"a": "b"});
    apply(admin, "injector", &labelled).ok();
    admin
        .patch(
            &path_of(&cups),
            &json!({"metadata": {"labels": {"c": "d"}}}),
        )
        .ok();

    apply(admin, "chart", &described(cups.clone(), "upgraded")).ok();
    let conflict = apply(admin, "other", &cups).fails(409);
    assert!(conflict.contains(".spec.versions"), "{conflict}");
}

#[test]
fn an_apply_cannot_take_the_cleanup_finalizer_off() {
    let cleanup = json!(["customresourcecleanup.apiextensions.k8s.io"]);
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let cups = crd("Cup", "Cluster");
    let mut owning = cups.clone();
    owning["metadata"]["finalizers"] = cleanup.clone();
    apply(admin, "a", &owning).ok();
    await_established(admin, &cups);
    let mut held = object("Cup", "a");
    held["metadata"]["finalizers"] = json!(["own.test/held"]);
    eventually("the kind", || {
        admin.post("/apis/own.test/v1/cups", &held).result()
    });

    admin.delete(&path_of(&cups)).ok();
    apply(admin, "a", &owning).ok();
    apply(admin, "a", &cups).ok();
    assert_eq!(
        admin.get(&path_of(&cups)).ok()["metadata"]["finalizers"],
        cleanup
    );
    admin
        .patch(
            "/apis/own.test/v1/cups/a",
            &json!({"metadata": {"finalizers": null}}),
        )
        .ok();
}

#[test]
fn kubectl_moves_from_client_side_to_server_side_and_overrides_nobody_else() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let cups = crd("Cup", "Cluster");
    admin
        .kubectl_with_input("apply -f -", &cups.to_string())
        .ok();
    let upgraded = described(cups.clone(), "upgraded");
    apply(admin, "other", &upgraded).fails(409);
    admin
        .kubectl_with_input("apply --server-side -f -", &upgraded.to_string())
        .ok();
    assert_eq!(
        admin.get(&path_of(&cups)).ok()["spec"]["versions"],
        upgraded["spec"]["versions"]
    );

    admin
        .patch(&path_of(&cups), &json!({"spec": cups["spec"]}))
        .ok();
    apply(admin, "kubectl", &upgraded).fails(409);
}
