//! Suspended and protected tenants.

use kubeveil_tests::{Tenant, eventually, json, wait_until};

use crate::support::{MARKED, configmaps, create_marked};

#[test]
fn a_suspended_tenant_keeps_its_data_and_no_credential_works_until_it_is_resumed() {
    let tenant = Tenant::with_spec(
        json!({"access": [{"role": "view", "serviceAccounts": [{"namespace": "default", "name": "by-spec"}]}]}),
    );
    let admin = &tenant.admin;
    let kubeveil = |command: &str| {
        tenant
            .gateway()
            .kubeveil(&format!("tenant {command} {}", tenant.name))
            .ok()
    };
    admin
        .kubectl("create role reader --verb get,list --resource configmaps")
        .ok();
    admin.kubectl("create rolebinding own --role reader --serviceaccount default:by-role --user ann --group system:serviceaccounts:ci").ok();
    admin.kubectl("create clusterrolebinding own --clusterrole cluster-admin --serviceaccount default:by-cluster-role").ok();
    let tokens = ["by-spec", "by-role", "by-cluster-role"]
        .map(|name| admin.service_account_token("default", name));
    let kept = create_marked(admin, "default", "kept");
    let binding = || {
        admin
            .kubectl("get rolebinding own -o jsonpath={.subjects}")
            .ok()
    };
    let path = format!("{}/kept", configmaps("default"));
    let subjects = binding();
    let at_the_host = |status| {
        for token in &tokens {
            wait_until("the host to follow", || {
                tenant
                    .host
                    .with_token(token)
                    .get(&tenant.host_path(&path))
                    .status
                    == status
            });
        }
    };
    at_the_host(200);
    let watches = [
        format!("{MARKED}&watch=1"),
        format!("{}?watch=1", configmaps("default")),
    ]
    .map(|path| admin.watch(&path));

    kubeveil("suspend");
    watches.into_iter().for_each(|watch| drop(watch.rest()));
    for client in [admin, &admin.with_token(&tokens[1])] {
        assert!(client.get(&path).fails(403).contains("suspended"));
    }
    at_the_host(403);
    assert!(kubeveil("describe").contains("Suspended"));
    assert_eq!(
        tenant.stored(&path)["metadata"]["uid"],
        kept["metadata"]["uid"]
    );

    kubeveil("resume");
    assert_eq!(
        eventually("the admin to be let in", || admin.get(&path).result()),
        kept
    );
    at_the_host(200);
    assert_eq!(binding(), subjects);
    eventually("writes to be admitted", || admin.delete(&path).result());
}

#[test]
fn a_protected_tenant_cannot_be_deleted_or_expire() {
    let tenant = Tenant::create();
    let kubeveil = |command: &str| {
        tenant
            .gateway()
            .kubeveil(&format!("tenant {command} {}", tenant.name))
    };
    kubeveil("protect").ok();
    kubeveil("delete").fails("unprotect");
    tenant
        .host
        .kubectl(&format!("delete tenant {}", tenant.name))
        .fails("the tenant is protected");
    let all = format!(
        "/apis/kubeveil.dev/v1alpha1/tenants?fieldSelector=metadata.name%3D{}",
        tenant.name
    );
    assert!(tenant.host.delete(&all).fails(403).contains("protected"));
    let expiry = r#"{"spec":{"expiresAt":"2001-01-01T00:00:00Z"}}"#;
    tenant
        .host
        .kubectl(&format!(
            "patch tenant {} --type merge -p {expiry}",
            tenant.name
        ))
        .fails("cannot expire");
    tenant
        .gateway()
        .kubeveil("uninstall --dry-run")
        .fails("is protected");

    kubeveil("unprotect").ok();
    tenant
        .host
        .kubectl(&format!("delete tenant {} --dry-run=server", tenant.name))
        .ok();
}
