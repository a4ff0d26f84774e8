//! What a tenant's CRDs must not reach: other tenants, and the host's own users and controllers.

use kubeveil_tests::{Tenant, eventually, json, names};

use super::{CRDS, GROUP, crd, crd_in, install, object, path_of};
use crate::support::{discover, install_crd};

#[test]
fn a_token_straight_at_the_host_reaches_no_other_tenant() {
    let [tenant, other] = [Tenant::create(), Tenant::create()];
    for one in [&tenant, &other] {
        install(&one.admin, &crd("Pot", "Namespaced"));
        install(&one.admin, &crd("Shelf", "Cluster"));
    }
    other
        .admin
        .post("/apis/own.test/v1/shelfs", &object("Shelf", "a"))
        .ok();
    tenant.admin.kubectl("create clusterrolebinding bot --clusterrole cluster-admin --serviceaccount default:bot").ok();
    let token = tenant.admin.service_account_token("default", "bot");
    assert_eq!(
        names(
            &tenant
                .admin
                .with_token(&token)
                .get("/apis/own.test/v1/shelfs")
                .ok()
        ),
        Vec::<String>::new()
    );

    let direct = tenant.host.with_token(&token);
    let pot = |owner: &Tenant| json!({"apiVersion": format!("{}/v1", owner.host_group(GROUP)), "kind": "Pot", "metadata": {"name": "a"}});
    let pots = |owner: &Tenant, place: &Tenant| {
        format!(
            "/apis/{}/v1/namespaces/{}/pots",
            owner.host_group(GROUP),
            place.host_namespace("default")
        )
    };
    eventually("its own kind in its own namespace", || {
        direct.post(&pots(&tenant, &tenant), &pot(&tenant)).result()
    });
    for (owner, place) in [(&tenant, &other), (&other, &other), (&other, &tenant)] {
        direct.post(&pots(owner, place), &pot(owner)).fails(403);
        direct.get(&pots(owner, place)).fails(403);
    }
    let theirs = other.host_group(GROUP);
    for path in [
        format!("/apis/{theirs}/v1/shelfs"),
        format!("/apis/{theirs}/v1/pots"),
        CRDS.into(),
        format!("{CRDS}/pots.{theirs}"),
    ] {
        direct.get(&path).fails(403);
        direct.delete(&path).fails(403);
    }
    direct
        .post(CRDS, &crd_in(&tenant.host_group(GROUP), "Pan", "Cluster"))
        .fails(403);

    // Whatever rights are left from a kind that was once cluster-scoped.
    let refusal = tenant
        .host
        .post(&pots(&tenant, &other), &pot(&tenant))
        .fails(403);
    assert!(refusal.contains("only in its own namespaces"), "{refusal}");

    let nosy = tenant.admin.unchecked();
    for group in [theirs.clone(), format!("host:{theirs}")] {
        nosy.get(&format!("/apis/{group}/v1/shelfs")).fails(404);
        nosy.get(&format!("{CRDS}/shelfs.{group}")).fails(404);
        nosy.delete(&format!("{CRDS}/shelfs.{group}")).fails(404);
    }
}

#[test]
fn the_hosts_users_and_controllers_notice_nothing() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "zoo.example.org", "Otter");
    let mut otters = crd_in("aaa.test", "Otter", "Namespaced");
    otters["spec"]["names"]["shortNames"] = json!(["ot"]);
    otters["spec"]["names"]["categories"] = json!(["all"]);
    otters["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "of-the-host"});
    otters["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "a/b"});
    install(&tenant.admin, &otters);
    eventually("discovery", || tenant.admin.kubectl("get ot").result());

    assert!(
        discover(&tenant.host)
            .iter()
            .any(|resource| resource.group == tenant.host_group("aaa.test"))
    );
    let called = tenant
        .host
        .bash("kubectl get otters,all -v 6 --cache-dir $(mktemp -d) 2>&1")
        .ok();
    assert!(
        called.contains("/zoo.example.org/v1/") && !called.contains("--aaa.test/v1/"),
        "{called}"
    );
    assert!(tenant.host.kubectl("get ot").result().is_err());
    let stored = tenant
        .host
        .get(&format!("{CRDS}/otters.{}", tenant.host_group("aaa.test")))
        .ok();
    assert!(stored["metadata"]["labels"]["app.kubernetes.io/instance"].is_null());
    assert!(stored["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].is_null());

    // The host's discovery goes by the status.
    let status = json!({"status": {"acceptedNames": {"shortNames": ["po"]}}});
    let written = tenant
        .admin
        .patch(&format!("{}/status", path_of(&otters)), &status)
        .ok();
    assert_eq!(
        written["status"]["acceptedNames"]["shortNames"],
        json!(["ot"])
    );
}

#[test]
fn the_groups_of_kubernetes_and_the_gateway_cannot_be_taken() {
    let tenant = Tenant::create();
    for group in ["networking.k8s.io", "kubeveil.dev", "metrics.k8s.io"] {
        let refusal = tenant
            .admin
            .post(CRDS, &crd_in(group, "Thing", "Cluster"))
            .fails(403);
        assert!(refusal.contains("serves the API group"), "{refusal}");
    }
    tenant
        .admin
        .post(CRDS, &crd_in("apps", "Thing", "Cluster"))
        .fails(422);
}

#[test]
fn an_owner_in_a_group_of_the_hosts_keeps_its_meaning() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "agents.example.org", "Agent");
    let agent =
        json!({"apiVersion": "agents.example.org/v1", "kind": "Agent", "metadata": {"name": "a"}});
    let agent = tenant
        .host
        .post(
            &tenant.host_path("/apis/agents.example.org/v1/namespaces/default/agents"),
            &agent,
        )
        .ok();
    let owners = json!([{"apiVersion": agent["apiVersion"], "kind": "Agent", "name": "a", "uid": agent["metadata"]["uid"]}]);
    let maps = "/api/v1/namespaces/default/configmaps";
    tenant
        .host
        .post(
            &tenant.host_path(maps),
            &json!({"metadata": {"name": "a", "ownerReferences": owners}}),
        )
        .ok();
    install(
        &tenant.admin,
        &crd_in("agents.example.org", "Agent", "Namespaced"),
    );

    let path = format!("{maps}/a");
    let read = tenant.admin.get(&path).ok();
    assert_eq!(
        read["metadata"]["ownerReferences"][0]["apiVersion"],
        "host:agents.example.org/v1"
    );
    tenant.admin.put(&path, &read).ok();
    assert_eq!(tenant.stored(&path)["metadata"]["ownerReferences"], owners);
}

#[test]
fn a_kind_cannot_take_the_place_of_a_built_in_short_name() {
    let tenant = Tenant::create();
    let mut singular = crd("Cup", "Namespaced");
    singular["spec"]["names"]["singular"] = "svc".into();
    for (field, crd) in [
        ("kind", crd("Deploy", "Namespaced")),
        ("plural", crd("Limit", "Cluster")),
        ("singular", singular),
    ] {
        let refusal = tenant.admin.post(CRDS, &crd).fails(422);
        assert!(
            refusal.contains(&format!("spec.names.{field}")) && refusal.contains("short name"),
            "{refusal}"
        );
    }
}

#[test]
fn an_unknown_subresource_is_not_found() {
    let tenant = Tenant::create();
    install(&tenant.admin, &crd("Cup", "Cluster"));
    let cup = object("Cup", "a");
    tenant.admin.post("/apis/own.test/v1/cups", &cup).ok();
    tenant
        .admin
        .put("/apis/own.test/v1/cups/a/foo", &cup)
        .fails(404);
}
