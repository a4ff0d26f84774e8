//! What becomes of a tenant's CRDs when it is suspended or deleted.

use kubeveil_tests::{Tenant, eventually, json, names, wait_until};

use super::{CRDS, GROUP, crd, host_path_of, install, object, path_of};

#[test]
fn deleting_a_tenant_removes_its_kinds_whatever_holds_them() {
    let tenant = Tenant::create();
    let held = json!(["own.test/dead-operator"]);
    let mut shelves = crd("Shelf", "Cluster");
    shelves["metadata"]["finalizers"] = held.clone();
    let frozen = json!([{"rule": "self == oldSelf && false", "message": "never"}]);
    shelves["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        frozen;
    install(&tenant.admin, &shelves);
    install(&tenant.admin, &crd("Pot", "Namespaced"));
    for (kind, path) in [("Shelf", "shelfs"), ("Pot", "namespaces/default/pots")] {
        let mut one = object(kind, "a");
        one["metadata"]["finalizers"] = held.clone();
        tenant
            .admin
            .post(&format!("/apis/own.test/v1/{path}"), &one)
            .ok();
    }

    // Its objects would stay in the host's storage, and come back for the next tenant of this name.
    let pots = path_of(&crd("Pot", "Namespaced"));
    tenant.admin.delete(&pots).ok();
    let refusal = tenant
        .admin
        .patch(&pots, &json!({"metadata": {"finalizers": null}}))
        .fails(403);
    assert!(
        refusal.contains("finalizers of the CRD's objects"),
        "{refusal}"
    );

    tenant
        .gateway()
        .kubeveil(&format!("tenant delete {} --yes", tenant.name))
        .ok();
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    for path in [
        CRDS.into(),
        format!("{rbac}/clusterroles"),
        format!("{rbac}/clusterrolebindings"),
    ] {
        let left = tenant
            .host
            .get(&format!(
                "{path}?labelSelector=stored.kubeveil.dev/tenant={}",
                tenant.name
            ))
            .ok();
        assert_eq!(names(&left), Vec::<String>::new(), "{path}");
    }
    let again = super::crd_in(&tenant.host_group(GROUP), "Shelf", "Cluster");
    install(&tenant.host, &again);
    let left = tenant
        .host
        .get(&format!("/apis/{}/v1/shelfs", tenant.host_group(GROUP)))
        .ok();
    assert_eq!(names(&left), Vec::<String>::new());
}

#[test]
fn a_deletion_that_the_host_has_given_up_is_restarted() {
    let tenant = Tenant::create();
    let mut pots = crd("Pot", "Cluster");
    pots["metadata"]["finalizers"] = json!(["own.test/held"]);
    install(&tenant.admin, &pots);
    tenant.admin.delete(&path_of(&pots)).ok();
    let on_host = host_path_of(&tenant, &pots);
    let metadata = || tenant.host.get(&on_host).ok()["metadata"].take();
    wait_until("the host to be done", || {
        metadata()["finalizers"] == json!(["own.test/held"])
    });
    let is_retried = || metadata()["annotations"]["stored.kubeveil.dev/retried"].is_string();

    let failed =
        json!({"type": "Terminating", "status": "True", "reason": "InstanceDeletionFailed"});
    tenant
        .host
        .patch(
            &format!("{on_host}/status"),
            &json!({"status": {"conditions": [failed]}}),
        )
        .ok();
    wait_until("the CRD to be touched", is_retried);
    tenant
        .admin
        .patch(&path_of(&pots), &json!({"metadata": {"finalizers": null}}))
        .ok();
}

#[test]
fn suspension_covers_its_kinds() {
    let tenant = Tenant::create();
    install(&tenant.admin, &crd("Pot", "Namespaced"));
    tenant
        .admin
        .kubectl("create role pots --verb=* --resource=pots.own.test")
        .ok();
    tenant
        .admin
        .kubectl("create rolebinding bot --role pots --serviceaccount default:bot")
        .ok();
    let direct = tenant
        .host
        .with_token(&tenant.admin.service_account_token("default", "bot"));
    let pots = format!(
        "/apis/{}/v1/namespaces/{}/pots",
        tenant.host_group(GROUP),
        tenant.host_namespace("default")
    );
    eventually("the binding", || direct.get(&pots).result());
    let watch = tenant.admin.watch("/apis/own.test/v1/pots?watch=1");

    tenant
        .gateway()
        .kubeveil(&format!("tenant suspend {}", tenant.name))
        .ok();
    assert_eq!(watch.rest().len(), 0);
    wait_until("the token to be refused", || {
        direct.get(&pots).status == 403
    });
    tenant.admin.get("/apis/own.test/v1/pots").fails(403);
    tenant.admin.post(CRDS, &crd("Pan", "Cluster")).fails(403);

    tenant
        .gateway()
        .kubeveil(&format!("tenant resume {}", tenant.name))
        .ok();
    eventually("its kinds to be back", || {
        tenant
            .admin
            .post(
                "/apis/own.test/v1/namespaces/default/pots",
                &object("Pot", "a"),
            )
            .result()
    });
}
