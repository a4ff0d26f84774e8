//! Bindings as charts write them: to built-in roles, for common groups, and with aggregation.

use kubeveil_tests::{Client, Tenant, json, wait_until};

use crate::own_kinds::{GROUP, crd, install, object};
use crate::support::configmaps;

#[track_caller]
fn await_status(client: &Client, path: &str, status: u16) {
    wait_until(&format!("{status} for {path}"), || {
        client.get(path).status == status
    });
}

#[test]
fn cluster_admin_in_a_role_binding_gives_what_the_tenant_has_there_and_no_more() {
    let tenant = Tenant::create();
    tenant.admin.create_namespace("other");
    let bot = tenant.service_account("default", "bot");
    tenant.admin.kubectl("create rolebinding bot --clusterrole cluster-admin --serviceaccount default:bot -n default").ok();
    let read = tenant
        .admin
        .get("/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/bot")
        .ok();
    assert_eq!(read["roleRef"]["name"], "cluster-admin");

    await_status(&bot, "/api/v1/namespaces/default/secrets", 200);
    bot.get(&configmaps("other")).fails(403);
    let direct = tenant
        .host
        .with_token(&tenant.admin.service_account_token("default", "bot"));
    let own_namespace = format!("/api/v1/namespaces/{}", tenant.host_namespace("default"));
    direct
        .patch(&own_namespace, &json!({"metadata": {"labels": {"a": "b"}}}))
        .fails(403);
    direct.delete(&own_namespace).fails(403);
}

#[test]
fn a_binding_may_come_before_its_role_but_gives_its_writer_nothing_new() {
    let tenant = Tenant::create();
    let bot = tenant.service_account("default", "bot");
    tenant
        .admin
        .kubectl(
            "create rolebinding bot --clusterrole later --serviceaccount default:bot -n default",
        )
        .ok();
    bot.get(&configmaps("default")).fails(403);
    tenant
        .admin
        .kubectl("create clusterrole later --verb list,create --resource configmaps,rolebindings")
        .ok();
    await_status(&bot, &configmaps("default"), 200);

    for role in ["cluster-admin", "even-later"] {
        let binding = format!(
            "create rolebinding more --clusterrole {role} --serviceaccount default:bot -n default"
        );
        assert!(bot.kubectl(&binding).result().is_err(), "{role}");
    }
}

#[test]
fn the_common_groups_are_the_tenants_own_members() {
    let [tenant, neighbour] = [Tenant::create(), Tenant::create()];
    let bot = tenant.service_account("default", "bot");
    let user = tenant.user("ann", &[]);
    tenant
        .admin
        .kubectl("create role maps --verb list --resource configmaps -n default")
        .ok();
    tenant
        .admin
        .kubectl("create rolebinding maps --role maps --group system:authenticated -n default")
        .ok();
    tenant
        .admin
        .kubectl("create clusterrole secrets --verb list --resource secrets")
        .ok();
    tenant.admin.kubectl("create clusterrolebinding secrets --clusterrole secrets --group system:serviceaccounts").ok();

    await_status(&user, &configmaps("default"), 200);
    await_status(&bot, &configmaps("default"), 200);
    await_status(&bot, "/api/v1/namespaces/default/secrets", 200);
    await_status(&bot, "/api/v1/secrets", 200);
    user.get("/api/v1/namespaces/default/secrets").fails(403);

    let stranger = tenant
        .host
        .with_token(&neighbour.admin.service_account_token("default", "default"));
    for kind in ["configmaps", "secrets"] {
        stranger
            .get(&tenant.host_path(&format!("/api/v1/namespaces/default/{kind}")))
            .fails(403);
    }
}

#[test]
fn a_labelled_role_joins_this_tenants_view_and_edit_alone() {
    let [tenant, neighbour] = [Tenant::create(), Tenant::create()];
    let jars = format!("/apis/{GROUP}/v1/namespaces/default/jars");
    let [(viewer, editor), (other_viewer, _)] = [&tenant, &neighbour].map(|tenant| {
        install(&tenant.admin, &crd("Jar", "Namespaced"));
        tenant
            .admin
            .kubectl("create rolebinding ann --clusterrole view --user ann -n default")
            .ok();
        tenant
            .admin
            .kubectl("create rolebinding bob --clusterrole edit --user bob -n default")
            .ok();
        (tenant.user("ann", &[]), tenant.user("bob", &[]))
    });
    viewer.get(&jars).fails(403);

    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    for (into, verb) in [("view", "list"), ("edit", "create")] {
        let labels = json!({format!("rbac.authorization.k8s.io/aggregate-to-{into}"): "true"});
        let rules = json!([{"apiGroups": [GROUP], "resources": ["jars"], "verbs": [verb]}]);
        tenant.admin.post(roles, &json!({"metadata": {"name": format!("jars-{into}"), "labels": labels}, "rules": rules})).ok();
    }
    await_status(&viewer, &jars, 200);
    await_status(&editor, &jars, 200);
    wait_until("the editor's right", || {
        editor.post(&jars, &object("Jar", "a")).status == 201
    });
    viewer.post(&jars, &object("Jar", "b")).fails(403);
    other_viewer.get(&jars).fails(403);
    assert!(
        tenant
            .admin
            .get(&format!("{roles}/view"))
            .text()
            .contains(GROUP)
    );
    assert!(
        !tenant
            .host
            .get(&format!("{roles}/view"))
            .text()
            .contains(GROUP)
    );

    tenant
        .admin
        .kubectl("delete rolebinding ann -n default")
        .ok();
    await_status(&viewer, &jars, 403);
    tenant
        .admin
        .kubectl("delete clusterrole jars-view jars-edit")
        .ok();
    await_status(&editor, &jars, 403);
}

#[test]
fn a_dry_run_of_a_binding_makes_no_role() {
    let tenant = Tenant::create();
    let reader = "extension-apiserver-authentication-reader";
    for (flag, role) in [("clusterrole", "later"), ("role", reader)] {
        let binding = format!(
            "create rolebinding a --{flag} {role} --user ann -n kube-system --dry-run=server -o json"
        );
        assert_eq!(
            tenant.admin.kubectl(&binding).json()["roleRef"]["name"],
            role
        );
    }
    let roles = "/apis/rbac.authorization.k8s.io/v1";
    tenant
        .host
        .get(&format!(
            "{roles}/clusterroles/kubeveil-role:{}:later",
            tenant.name
        ))
        .fails(404);
    tenant
        .host
        .get(&tenant.host_path(&format!("{roles}/namespaces/kube-system/roles/{reader}")))
        .fails(404);
}
