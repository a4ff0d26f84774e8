//! An adopted namespace whose tenant sleeps, and one that is in a backup.

use kubeveil_tests::{Tenant, eventually, folder, json};

use super::{NAMESPACES, assert_released, plain_namespace, pod, run};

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
    run(&tenant, "backup", &format!("-o {}", file.display())).ok();
    run(&tenant, "release", shop).ok();
    run(&tenant, "restore", &format!("-f {}", file.display())).fails("the host still has it");
    admin.get(&format!("{NAMESPACES}/{shop}")).fails(404);
}
