//! Roles that name more than the tenant has today.

use kubeveil_tests::{Tenant, Value, eventually, json, wait_until};

use super::{crd, install, object};
use crate::support::install_crd;

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";

fn role(name: &str, rules: Value) -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": name}, "rules": rules})
}

fn everything() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
}

#[test]
fn a_role_for_everything_reaches_later_kinds_and_nothing_of_the_hosts() {
    let tenant = Tenant::create();
    install_crd(&tenant.host, "private.example.com", "Vault");
    let apply = |role: &Value| {
        tenant
            .admin
            .kubectl_with_input("apply --server-side -f -", &role.to_string())
    };
    let applied = apply(&role("all", everything()));
    assert!(
        applied.stderr.contains("grants only what the tenant has"),
        "{applied:?}"
    );
    tenant
        .admin
        .kubectl("create rolebinding bot --role all --serviceaccount default:bot")
        .ok();
    let token = tenant.admin.service_account_token("default", "bot");
    let direct = tenant.host.with_token(&token);
    eventually("the binding", || {
        direct
            .get(&tenant.host_path("/api/v1/namespaces/default/secrets"))
            .result()
    });
    direct
        .get(&tenant.host_path("/apis/private.example.com/v1/namespaces/default/vaults"))
        .fails(403);

    install(&tenant.admin, &crd("Pot", "Namespaced"));
    let bot = tenant.admin.with_token(&token);
    eventually("the new kind", || {
        bot.post(
            "/apis/own.test/v1/namespaces/default/pots",
            &object("Pot", "a"),
        )
        .result()
    });
    assert_eq!(
        tenant
            .admin
            .get("/apis/rbac.authorization.k8s.io/v1/roles")
            .ok()["items"][0]["rules"],
        everything()
    );

    // The gateway has rewritten the rules, and they are still the applier's.
    apply(&role(
        "all",
        json!([{"apiGroups": ["*"], "resources": ["pots"], "verbs": ["get"]}]),
    ))
    .ok();
    wait_until("the narrower rules", || {
        bot.get("/api/v1/namespaces/default/secrets").status == 403
    });
    bot.get("/apis/own.test/v1/namespaces/default/pots/a").ok();
}

#[test]
fn only_an_admin_can_write_more_than_it_holds() {
    let tenant = Tenant::create();
    let writing = json!([{"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles"], "verbs": ["create", "get", "patch"]}]);
    tenant.admin.post(ROLES, &role("writer", writing)).ok();
    tenant
        .admin
        .kubectl("create rolebinding bot --role writer --serviceaccount default:bot")
        .ok();
    let token = tenant.admin.service_account_token("default", "bot");
    let bot = tenant.admin.with_token(&token);
    eventually("the binding", || {
        bot.get(&format!("{ROLES}/writer")).result()
    });

    let future = json!([{"apiGroups": ["own.test"], "resources": ["*"], "verbs": ["get"]}]);
    assert!(
        bot.post(ROLES, &role("more", future))
            .fails(403)
            .contains("not currently held")
    );
    let forged = json!([{"apiGroups": ["kubeveil.dev"], "resources": ["writtenrules"], "verbs": ["declare"], "resourceNames": [everything().to_string()]}]);
    tenant
        .host
        .with_token(&token)
        .post(&tenant.host_path(ROLES), &role("forged", forged))
        .fails(403);
}

#[test]
fn a_cluster_scoped_kind_follows_the_tenants_own_bindings() {
    let tenant = Tenant::with_spec(json!({"access": [{"role": "view", "users": ["viewer"]}]}));
    install(&tenant.admin, &crd("Shelf", "Cluster"));
    let shelves = "/apis/own.test/v1/shelfs";
    tenant.admin.post(shelves, &object("Shelf", "a")).ok();
    tenant.user("viewer", &[]).get(shelves).fails(403);

    tenant
        .admin
        .kubectl("create clusterrole patcher --verb=patch,watch --resource=shelfs.own.test")
        .ok();
    tenant
        .admin
        .kubectl("create clusterrolebinding ann --clusterrole patcher --user ann")
        .ok();
    let ann = tenant.user("ann", &[]);
    let apply = |name: &str| {
        let request = ann.request("PATCH", &format!("{shelves}/{name}?fieldManager=ann"));
        request
            .body(
                "application/apply-patch+yaml",
                object("Shelf", name).to_string(),
            )
            .send()
    };
    apply("a").ok();
    assert!(apply("b").fails(403).contains("cannot create"));
    ann.delete(&format!("{shelves}/a")).fails(403);

    let watch = ann.watch(&format!("{shelves}?watch=1"));
    tenant.admin.kubectl("delete clusterrolebinding ann").ok();
    assert_eq!(watch.rest().len(), 1);
    apply("a").fails(403);
}
