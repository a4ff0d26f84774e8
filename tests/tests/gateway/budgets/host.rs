//! A tenant's share of the host: objects in etcd, and seats in its flow control.

use kubeveil_tests::{Tenant, eventually, json, wait_until};

use crate::support::{configmaps, create_marked};

#[test]
fn a_tenant_past_its_object_limit_can_only_change_and_delete() {
    let tenant = Tenant::with_spec(json!({"objectLimit": 100}));
    let neighbour = Tenant::create();
    (0..100).for_each(|index| {
        drop(create_marked(
            &tenant.admin,
            "default",
            &format!("m{index}"),
        ))
    });
    let try_create = |tenant: &Tenant| {
        tenant.admin.post(
            &format!("{}?dryRun=All", configmaps("default")),
            &json!({"metadata": {"name": "more"}}),
        )
    };
    wait_until("the count", || try_create(&tenant).status == 403);
    assert!(try_create(&tenant).fails(403).contains("spec.objectLimit"));
    try_create(&neighbour).ok();
    tenant
        .admin
        .kubectl("create namespace more")
        .fails("spec.objectLimit");
    let as_a_controller = format!("run more --image a -n {}", tenant.host_namespace("default"));
    tenant
        .host
        .kubectl(&as_a_controller)
        .fails("spec.objectLimit");
    assert!(
        tenant
            .gateway()
            .kubeveil(&format!("tenant describe {}", tenant.name))
            .ok()
            .contains("Full")
    );

    tenant
        .admin
        .patch(
            &format!("{}/m0", configmaps("default")),
            &json!({"data": {"a": "b"}}),
        )
        .ok();
    tenant
        .admin
        .delete(&format!("{}?labelSelector=marked", configmaps("default")))
        .ok();
    eventually("the next count", || try_create(&tenant).result());
}

#[test]
fn users_and_service_accounts_wait_in_the_tenants_priority_level() {
    let tenant = Tenant::create();
    let level =
        "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/kubeveil-tenants";
    let uid = tenant.host.get(level).ok()["metadata"]["uid"].take();
    let account = tenant
        .host
        .with_token(&tenant.admin.service_account_token("default", "bot"));
    let user = tenant
        .host
        .request("GET", "/version")
        .header("impersonate-user", &tenant.host_subject("ann"));
    for request in [
        account.request("GET", "/version"),
        user.header("impersonate-group", "kubeveil:tenants"),
    ] {
        wait_until("the level", || {
            uid == request
                .clone()
                .send()
                .header("x-kubernetes-pf-prioritylevel-uid")
        });
    }

    let dispatched = || {
        let metrics = kubeveil_tests::Metrics(tenant.host.get("/metrics").text());
        metrics.value(r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="kubeveil-tenants",priority_level="kubeveil-tenants"}"#)
    };
    let before = dispatched();
    tenant.admin.get(&configmaps("default")).ok();
    assert!(dispatched() > before);
}
