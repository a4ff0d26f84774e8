//! The limits on CRDs and on their objects.

use kubeveil_tests::{Gateway, Host, Tenant, Value, json, wait_until};

use super::{CRDS, crd, install, object, path_of};

fn with_description(mut crd: Value, bytes: usize) -> Value {
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] =
        "a".repeat(bytes).into();
    crd
}

#[test]
fn a_tenant_is_held_to_its_number_and_its_size() {
    let tenant = Tenant::with_spec(json!({"crdLimit": {"count": 2, "mebibytes": 1}}));
    let large = with_description(crd("Large", "Namespaced"), 700_000);
    install(&tenant.admin, &large);
    let refusal = tenant
        .admin
        .post(CRDS, &with_description(crd("Next", "Cluster"), 700_000))
        .fails(403);
    assert!(
        refusal.contains("2 of 2 CRDs, 1.3 of 1.0 MiB") && refusal.contains("spec.crdLimit"),
        "{refusal}"
    );

    // Of several at once, only as many get in as there is room for.
    let codes = std::thread::scope(|scope| {
        let admin = &tenant.admin;
        let creates = ["A", "B", "C"]
            .map(|kind| scope.spawn(move || admin.post(CRDS, &crd(kind, "Cluster")).status));
        creates.map(|create| create.join().unwrap())
    });
    assert_eq!(
        codes.iter().filter(|code| **code == 201).count(),
        1,
        "{codes:?}"
    );

    let grown = with_description(large.clone(), 1_100_000);
    tenant
        .admin
        .patch(&path_of(&large), &json!({"spec": grown["spec"]}))
        .fails(403);
    let described = tenant
        .gateway()
        .kubeveil(&format!("tenant describe {}", tenant.name))
        .ok();
    assert!(
        described.contains("2 of 2 CRDs, 0.7 of 1.0 MiB used"),
        "{described}"
    );

    // Past a lowered limit, it can still change what it has, and shrink it.
    tenant.patch_spec(json!({"crdLimit": {"count": 0, "mebibytes": 0}}));
    let shrunk = with_description(large.clone(), 100);
    tenant
        .admin
        .patch(&path_of(&large), &json!({"spec": shrunk["spec"]}))
        .ok();
    tenant.admin.delete(&path_of(&large)).ok();
}

#[test]
fn the_host_has_a_budget_for_all_tenants() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .config("limits: {crds: {count: 2}}\n")
        .start();
    let [first, second] = [(), ()].map(|()| Tenant::on(&gateway, json!({})));
    install(&first.admin, &crd("A", "Cluster"));
    install(&second.admin, &crd("A", "Cluster"));
    let refusal = second.admin.post(CRDS, &crd("B", "Cluster")).fails(403);
    assert!(
        refusal.contains("the host has no room") && refusal.contains("limits.crds"),
        "{refusal}"
    );

    let report = gateway.kubeveil("doctor").ok();
    assert!(
        report.contains("tenants have 2 of 2 CRDs") && report.contains("raise limits.crds"),
        "{report}"
    );
}

#[test]
fn objects_of_its_own_kinds_count_against_its_object_limit() {
    let tenant = Tenant::with_spec(
        json!({"objectLimit": 100, "namespaceQuota": {"count/leafs.own.test": 1}}),
    );
    install(&tenant.admin, &crd("Tree", "Cluster"));
    install(&tenant.admin, &crd("Leaf", "Namespaced"));
    let quota = tenant
        .admin
        .get("/api/v1/namespaces/default/resourcequotas/kubeveil-quota")
        .ok();
    assert_eq!(quota["spec"]["hard"], json!({"count/leafs.own.test": "1"}));

    let mut made = 0;
    wait_until("the limit to hold", || {
        let mut codes = (0..if made < 100 { 100 } else { 1 }).map(|_| {
            made += 1;
            tenant
                .admin
                .post(
                    "/apis/own.test/v1/trees",
                    &object("Tree", &format!("t{made}")),
                )
                .status
        });
        codes.any(|code| code == 403)
    });
    tenant.admin.delete("/apis/own.test/v1/trees/t1").ok();
}
