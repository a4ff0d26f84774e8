//! A tenant's own ClusterRoles and ClusterRoleBindings.

use kubeveil_tests::{Client, Tenant, Value, eventually, json, names, source, wait_until};

use crate::parity::assert_parity;
use crate::support::{MARKED, configmaps, create_marked, each, text};

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

fn helm(tenant: &Tenant, action: &str, flags: &str) -> kubeveil_tests::Output {
    let chart = if action == "install" {
        source("parity/operator").display().to_string()
    } else {
        String::new()
    };
    tenant.admin.bash(&format!(
        "helm {action} operator {chart} -n default {flags}"
    ))
}

/// The account `default/NAME`, at the gateway and straight at the host.
fn account(tenant: &Tenant, name: &str) -> [Client; 2] {
    let token = tenant.admin.service_account_token("default", name);
    [
        tenant.admin.with_token(&token),
        tenant.host.with_token(&token),
    ]
}

fn bind_to_bot(tenant: &Tenant, role: &str, rules: Value) {
    tenant
        .admin
        .post(ROLES, &json!({"metadata": {"name": role}, "rules": rules}))
        .ok();
    tenant
        .admin
        .kubectl(&format!(
            "create clusterrolebinding {role} --clusterrole {role} --serviceaccount default:bot"
        ))
        .ok();
}

/// What the host has for this tenant's own roles and bindings.
fn on_the_host(tenant: &Tenant) -> Vec<String> {
    let listed = tenant
        .host
        .kubectl("get clusterroles,clusterrolebindings,rolebindings -A --no-headers")
        .ok();
    let is_one = |line: &&str| {
        line.contains(&format!(":{}:", tenant.name))
            || (line.starts_with(&tenant.name) && line.contains("kubeveil-cluster-"))
    };
    listed.lines().filter(is_one).map(String::from).collect()
}

#[test]
fn parity() {
    assert_parity(&Tenant::create(), "roles");
}

#[test]
fn two_tenants_install_one_chart_and_each_operator_sees_only_its_own() {
    let tenants = [Tenant::create(), Tenant::create()];
    let [(operator, direct, mut watch), (.., mut other_watch)] = tenants.each_ref().map(|tenant| {
        helm(tenant, "install", "").ok();
        let [operator, direct] = account(tenant, "operator");
        let watch = operator.watch(&format!("{MARKED}&watch=1"));
        (operator, direct, watch)
    });
    let [one, other] = &tenants;
    create_marked(&other.admin, "default", "theirs");
    one.admin.create_namespace("later");
    create_marked(&one.admin, "later", "ours");
    assert_eq!(
        watch.summaries_until("ADDED later/ours"),
        ["ADDED later/ours"]
    );
    assert_eq!(names(&operator.get(MARKED).ok()), ["later/ours"]);
    assert_eq!(
        names(&operator.get("/api/v1/namespaces").ok()),
        ["default", "kube-system", "later"]
    );
    operator.get("/api/v1/secrets").fails(403);
    operator.get("/api/v1/persistentvolumes").ok();
    assert_eq!(names(&one.admin.get(BINDINGS).ok()), ["operator"]);

    direct.get(&one.host_path(&configmaps("later"))).ok();
    for outside in [
        MARKED,
        "/api/v1/namespaces",
        "/api/v1/nodes",
        "/metrics",
        &configmaps("default"),
        &other.host_path(&configmaps("default")),
    ] {
        direct.get(outside).fails(403);
    }

    helm(one, "uninstall", "--wait").ok();
    watch.rest();
    eventually("nothing to be left", || {
        Some(on_the_host(one))
            .filter(|left| !left.is_empty())
            .map_or(Ok(()), Err)
    });
    create_marked(&other.admin, "default", "still");
    assert_eq!(
        other_watch.summaries_until("ADDED default/still"),
        ["ADDED default/theirs", "ADDED default/still"]
    );

    other
        .admin
        .patch(
            &format!("{BINDINGS}/operator"),
            &json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        )
        .ok();
    assert!(!on_the_host(other).is_empty());
    other
        .gateway()
        .kubeveil(&format!("tenant delete {}", other.name))
        .ok();
    assert_eq!(on_the_host(other), [""; 0]);
}

#[test]
fn a_role_for_everything_gives_what_an_admin_has_and_joins_no_role_of_the_host() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let [bot, direct] = account(&tenant, "bot");
    bind_to_bot(
        &tenant,
        "all",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    );
    let labels = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true", "kubernetes.io/bootstrapping": "rbac-defaults"});
    bot.patch(
        &format!("{ROLES}/all"),
        &json!({"metadata": {"labels": labels}}),
    )
    .ok();
    bot.create_namespace("by-bot");
    bot.post(&configmaps("by-bot"), &json!({"metadata": {"name": "a"}}))
        .ok();

    let may = |what: &str| {
        direct
            .kubectl(&format!(
                "auth can-i {what} -n {}",
                tenant.host_namespace("default")
            ))
            .code
            == Some(0)
    };
    assert!(may("create pods"));
    for what in [
        "update pods --subresource status",
        "escalate roles",
        "patch namespaces",
        "create clusterroles",
        "list pods -A",
    ] {
        assert!(!may(what), "{what}");
    }
    assert!(
        !names(&other.admin.get(ROLES).ok())
            .iter()
            .any(|name| name.ends_with("all"))
    );

    // Once this has been aggregated, the tenant's role has had its turn too.
    let probe = format!("probe-{}", tenant.name);
    let rules = json!([{"apiGroups": ["example.com"], "resources": [probe], "verbs": ["get"]}]);
    let labels = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    tenant
        .host
        .post(
            ROLES,
            &json!({"metadata": {"name": probe, "labels": labels}, "rules": rules}),
        )
        .ok();
    let view = eventually("the host to aggregate", || {
        Some(tenant.host.get(&format!("{ROLES}/view")).ok())
            .filter(|view| view.to_string().contains(&probe))
            .ok_or(())
    });
    tenant.host.delete(&format!("{ROLES}/{probe}")).ok();
    assert!(
        each(&view["rules"])
            .flat_map(|rule| each(&rule["verbs"]))
            .all(|verb| text(verb) != "*")
    );
}

#[test]
fn the_right_to_write_roles_is_no_right_to_gain_more() {
    let tenant = Tenant::create();
    let [bot, _] = account(&tenant, "bot");
    let verbs = ["create", "get", "patch"];
    bind_to_bot(
        &tenant,
        "writer",
        json!([{"apiGroups": ["*"], "resources": ["clusterroles", "clusterrolebindings"], "verbs": verbs}]),
    );
    bot.get(&format!("{ROLES}/writer")).ok();
    let everything = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
    assert!(
        bot.patch(&format!("{ROLES}/writer"), &everything)
            .fails(403)
            .contains("escalate")
    );
    bot.kubectl(
        "create clusterrolebinding more --clusterrole cluster-admin --serviceaccount default:bot",
    )
    .fails("bind");
    bot.get(ROLES).fails(403);
    tenant
        .admin
        .patch(&format!("{ROLES}/view"), &everything)
        .fails(403);
    tenant
        .admin
        .delete(&format!("{ROLES}/kubeveil-gateway"))
        .fails(404);
}

#[test]
fn a_chart_with_a_webhook_installs_and_leaves_nothing() {
    let tenant = Tenant::create();
    helm(&tenant, "install", "--set webhook=true").ok();
    helm(&tenant, "uninstall", "").ok();
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    wait_until("its roles and its webhook to go", || {
        on_the_host(&tenant).is_empty() && !tenant.host.get(webhooks).text().contains(&tenant.name)
    });
}

#[test]
fn a_binding_at_the_host_cannot_refer_to_another_tenants_role() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    other
        .admin
        .kubectl("create clusterrole grows --verb get --resource pods")
        .ok();
    tenant
        .admin
        .kubectl("create rolebinding own --clusterrole admin --serviceaccount default:binder")
        .ok();
    let binder = tenant
        .host
        .with_token(&tenant.admin.service_account_token("default", "binder"));
    let namespace = tenant.host_namespace("default");
    let role = format!("kubeveil-role:{}:grows", other.name);
    let bind = format!(
        "-n {namespace} create rolebinding theirs --clusterrole {role} --serviceaccount {namespace}:binder"
    );
    binder.kubectl(&bind).fails("another tenant's role");
}

#[test]
fn a_new_tenant_does_not_inherit_the_bindings_of_one_that_was_removed_by_force() {
    let tenant = Tenant::create();
    tenant
        .admin
        .kubectl("create clusterrolebinding left --clusterrole cluster-admin --user ann")
        .ok();
    let stored = |name: &str| {
        format!(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeveil-object:{name}:left"
        )
    };
    let mut left = tenant.host.get(&stored(&tenant.name)).ok();
    let heir = format!("{}-b", tenant.name);
    left["metadata"]["name"] = format!("kubeveil-object:{heir}:left").into();
    left["metadata"]["labels"]["stored.kubeveil.dev/tenant"] = heir.clone().into();
    left["metadata"]["resourceVersion"].take();
    tenant
        .host
        .post(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            &left,
        )
        .ok();
    tenant
        .gateway()
        .kubeveil(&format!("tenant create {heir}"))
        .ok();
    tenant.host.get(&stored(&heir)).fails(404);
}

#[test]
fn a_list_of_roles_comes_in_pages_that_are_one_snapshot() {
    let [tenant, other] = [Tenant::create(), Tenant::create()];
    let create = |tenant: &Tenant, name: &str| {
        tenant
            .admin
            .post(ROLES, &json!({"metadata": {"name": name}}))
            .ok();
    };
    // Before, among and after the built-in ones.
    for name in ["aaa", "ddd", "zzz"] {
        create(&tenant, name);
    }
    create(&other, "theirs");
    let whole = tenant.admin.get(ROLES).ok();
    assert!(names(&whole).is_sorted() && !names(&whole).iter().any(|name| name.contains("theirs")));

    let first = tenant.admin.get(&format!("{ROLES}?limit=20")).ok();
    create(&tenant, "yyy");
    let next = |page: &Value| {
        let token = page["metadata"]["continue"].as_str()?;
        Some(format!("{ROLES}?limit=20&continue={token}"))
    };
    other.admin.get(&next(&first).unwrap()).fails(400);
    assert_eq!(names(&first).len(), 20);

    let pages: Vec<_> = std::iter::successors(Some(first), |page| {
        Some(tenant.admin.get(&next(page)?).ok())
    })
    .collect();
    assert_eq!(
        pages.iter().flat_map(names).collect::<Vec<_>>(),
        names(&whole)
    );
}

#[test]
fn a_misspelt_field_is_refused_and_widens_no_rule() {
    let tenant = Tenant::create();
    let rule = json!({
        "apiGroups": [""],
        "resources": ["secrets"],
        "verbs": ["get"],
        "resourceName": ["one"],
    });
    let role = json!({"metadata": {"name": "reader"}, "rules": [rule]});
    let refusal = tenant.admin.post(ROLES, &role).fails(400);
    assert!(
        refusal.contains("unknown field") && refusal.contains("rules[0].resourceName"),
        "{refusal}"
    );
}
