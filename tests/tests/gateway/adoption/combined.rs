//! An adopted namespace together with sleep, quotas, backups and copies.

use kubeveil_tests::{Tenant, eventually, folder, json};

use super::{NAMESPACES, assert_released, plain_namespace, pod, run};
use crate::own_kinds::{GROUP, crd, install, object};
use crate::support::configmaps;

#[test]
fn a_release_brings_a_sleeping_pod_back_without_the_tenants_placement() {
    let tenant = Tenant::with_spec(json!({"placement": {"nodeSelector": {"pool": "tenants"}}}));
    let (admin, host) = (&tenant.admin, &tenant.host);
    let shop = &plain_namespace(&tenant, "shop");
    run(&tenant, "adopt", shop).ok();
    let pods = format!("{NAMESPACES}/{shop}/pods");
    let made = admin.post(&pods, &pod("bare")).ok();
    assert_eq!(made["spec"]["nodeSelector"]["pool"], "tenants");

    run(&tenant, "sleep", "").ok();
    host.get(&format!("{pods}/bare")).fails(404);
    tenant
        .gateway()
        .kubeveil("uninstall --dry-run")
        .fails("kubeveil tenant ");

    run(&tenant, "release", shop).ok();
    assert_released(host, shop);
    let back = eventually("the pod", || host.get(&format!("{pods}/bare")).result());
    assert!(back["spec"]["nodeSelector"].is_null(), "{back}");
}

#[test]
fn the_tenants_quota_counts_it_and_a_restore_does_not_double_it() {
    let tenant = Tenant::with_spec(json!({"quota": {"pods": 1}}));
    let (admin, host) = (&tenant.admin, &tenant.host);
    let shop = &plain_namespace(&tenant, "shop");
    host.post(&format!("{NAMESPACES}/{shop}/pods"), &pod("old"))
        .ok();
    run(&tenant, "adopt", shop).ok();
    let trial = format!("{NAMESPACES}/default/pods?dryRun=All");
    let refusal = eventually("the pod to be counted", || {
        admin
            .post(&trial, &pod("new"))
            .result()
            .err()
            .ok_or("admitted")
    });
    assert!(format!("{refusal:?}").contains("quota"), "{refusal:?}");

    let file = folder("backup").join("tenant");
    install(admin, &crd("Queue", "Namespaced"));
    let queues = format!("/apis/{GROUP}/v1/namespaces/{shop}/queues");
    let queue = eventually("the rights on the kind", || {
        admin.post(&queues, &object("Queue", "orders")).result()
    });
    let owner = json!({"apiVersion": queue["apiVersion"], "kind": "Queue", "name": "orders", "uid": queue["metadata"]["uid"]});
    admin
        .post(
            &configmaps(shop),
            &json!({"metadata": {"name": "owned", "ownerReferences": [owner]}}),
        )
        .ok();
    run(&tenant, "backup", &format!("-o {}", file.display())).ok();
    run(&tenant, "release", &format!("{shop} --yes")).ok();
    run(&tenant, "restore", &format!("-f {}", file.display())).fails("the host still has it");
    admin.get(&format!("{NAMESPACES}/{shop}")).fails(404);

    run(&tenant, "adopt", shop).ok();
    run(&tenant, "restore", &format!("-f {}", file.display())).ok();
    let owned = admin.get(&format!("{}/owned", configmaps(shop))).ok();
    let queue = admin.get(&format!("{queues}/orders")).ok();
    assert_eq!(
        owned["metadata"]["ownerReferences"][0]["uid"],
        queue["metadata"]["uid"]
    );
}

#[test]
fn a_pod_that_could_not_come_back_keeps_its_tenant_awake() {
    let tenant = Tenant::with_spec(json!({"restrict": {"registries": ["registry.example.com"]}}));
    let shop = &plain_namespace(&tenant, "shop");
    let pods = format!("{NAMESPACES}/{shop}/pods");
    tenant.host.post(&pods, &pod("old")).ok();
    run(&tenant, "adopt", &format!("{shop} --force")).ok();
    run(&tenant, "sleep", "").fails(&format!("the pod {shop}/old could not come back"));
    tenant.host.get(&format!("{pods}/old")).ok();
}

#[test]
fn the_source_of_copies_is_refused_and_an_object_in_their_way_is_listed() {
    let tenant = Tenant::create();
    let [platform, shop] = &["platform", "shop"].map(|stem| plain_namespace(&tenant, stem));
    for namespace in [platform, shop] {
        tenant.host.post(&configmaps(namespace), &json!({"metadata": {"name": "proxy", "labels": {"kubeveil.dev/copyable": "true"}}})).ok();
    }
    let copies = json!([{"kind": "ConfigMap", "namespace": platform, "name": "proxy"}]);
    let copying = Tenant::with_spec(json!({"copies": copies}));
    run(&tenant, "adopt", platform).fails("gets copies from it");
    let report = run(&copying, "adopt", &format!("{shop} --dry-run")).ok();
    assert!(report.contains("the ConfigMap proxy"), "{report}");
}
