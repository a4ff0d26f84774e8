//! The host stores the `managedFields` that a client sends. It is here because only this gateway
//! watches pods too.

use kubeveil_tests::{Tenant, eventually, json, wait_until};

use super::Setting;
use crate::support::configmaps;

#[test]
fn a_tenants_managed_fields_stop_neither_a_start_nor_its_suspension() {
    let setting = Setting::start(|gateway| gateway);
    let deep = (0..200).fold(json!({}), |inner, _| json!({"f:spec": inner}));
    let oddities = [
        ("9999-12-31T23:59:59Z", json!({"f:spec": {}})),
        ("2030-01-01T00:00:00Z", deep),
    ];
    let tenants = oddities.map(|(time, fields)| {
        let tenant = setting.tenant(json!({}));
        tenant.admin.kubectl("run web -n shop --image a").ok();
        tenant
            .admin
            .kubectl(
                "create rolebinding own -n shop --clusterrole view --serviceaccount shop:default",
            )
            .ok();
        let namespace = tenant.host_namespace("shop");
        for (object, version) in [
            ("pod/web".into(), "v1"),
            ("rolebinding/own".into(), "rbac.authorization.k8s.io/v1"),
            (format!("namespace/{namespace}"), "v1"),
            (format!("tenant/{}", tenant.name), "kubeveil.dev/v1alpha1"),
        ] {
            let entry = json!({
                "manager": "odd", "operation": "Update", "apiVersion": version,
                "time": time, "fieldsType": "FieldsV1", "fieldsV1": fields,
            });
            let patch = json!({"metadata": {"managedFields": [entry]}});
            let flags = "--type merge --show-managed-fields -o json";
            let stored = tenant
                .host
                .kubectl(&format!("patch {object} -n {namespace} {flags} -p {patch}"))
                .ok();
            assert!(stored.contains(time), "{stored}");
        }
        tenant
    });

    setting.gateway.restart();
    Tenant::on(&setting.gateway, json!({}))
        .admin
        .create_namespace("shop");
    for tenant in tenants {
        let at_the_host = tenant
            .host
            .with_token(&tenant.admin.service_account_token("shop", "default"));
        let path = tenant.host_path(&configmaps("shop"));
        eventually("the binding to count", || at_the_host.get(&path).result());
        setting
            .gateway
            .kubeveil(&format!("tenant suspend {}", tenant.name))
            .ok();
        wait_until("the host to follow", || {
            at_the_host.get(&path).status == 403
        });
    }
    assert_eq!(
        setting
            .gateway
            .kubeveil("tenant list")
            .ok()
            .matches("Suspended")
            .count(),
        2
    );
}
