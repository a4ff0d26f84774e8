//! No role and no binding takes a tenant past its own namespaces.

use kubeveil_tests::{Value, json};

use super::{BINDINGS, Direct, PODS, pod};

#[test]
fn a_binding_cannot_open_a_namespace_to_outsiders() {
    let direct = Direct::admin(json!({}));
    let tenant = &direct.tenant;
    let own = &direct.namespace;
    let binding = |subject: Value| json!({"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [subject]});
    let named = |kind: &str, name: &str| binding(json!({"kind": kind, "name": name}));
    let account = |namespace: &str| {
        binding(json!({"kind": "ServiceAccount", "namespace": namespace, "name": "a"}))
    };
    for outsider in [
        named("Group", "system:authenticated"),
        named("Group", "system:unauthenticated"),
        named("Group", "system:serviceaccounts"),
        named("Group", &format!("kubeveil:{}x:dev", tenant.name)),
        named("User", "system:serviceaccount:other--default:a"),
        account("kube-system"),
    ] {
        direct.assert_refused(BINDINGS, &outsider, "tenant's own");
    }
    for insider in [
        named("User", &tenant.host_subject("ann")),
        named("User", &format!("system:serviceaccount:{own}:a")),
        named("Group", &format!("system:serviceaccounts:{own}")),
        account(&tenant.host_namespace("kube-system")),
        account(""),
    ] {
        direct.assert_allowed(BINDINGS, &insider);
    }
}

#[test]
fn even_the_widest_role_writes_only_what_is_shared() {
    let direct = Direct::with_role("cluster-admin", json!({}));
    let capacities = "/apis/storage.k8s.io/v1/csistoragecapacities";
    direct.assert_refused(
        capacities,
        &json!({"storageClassName": "any"}),
        "is not shared",
    );
    direct.client.post(&direct.path(PODS), &pod(json!({}))).ok();
    let pod = format!("{}/sample", direct.path(PODS));
    let binding = json!({"metadata": {"name": "sample"}, "target": {"name": "one"}});
    let namespace = format!("/api/v1/namespaces/{}", direct.namespace);
    for (response, cause) in [
        (
            direct.client.post(&format!("{pod}/binding"), &binding),
            "is not shared",
        ),
        (
            direct.client.patch(
                &format!("{pod}/status"),
                &json!({"status": {"podIP": "192.0.2.1"}}),
            ),
            "is not shared",
        ),
        (
            direct.client.patch(
                &namespace,
                &json!({"metadata": {"labels": {"kubeveil.dev/tenant": null}}}),
            ),
            "only through the gateway",
        ),
        (
            direct.client.patch(
                &format!("{namespace}/status"),
                &json!({"metadata": {"labels": {"a": "b"}}}),
            ),
            "only through the gateway",
        ),
    ] {
        let message = response.fails(403);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_admin_cannot_gain_rights_or_leave_the_tenant() {
    let direct = Direct::admin(json!({}));
    let other = Direct::admin(json!({}));
    let roles = "/apis/rbac.authorization.k8s.io/v1/roles";
    let role = |resource: &str| json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["*"]}]});
    direct.assert_allowed(roles, &role("pods"));
    direct.assert_refused(roles, &role("*"), "not currently held");
    direct.assert_refused(
        BINDINGS,
        &json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}}),
        "not currently held",
    );
    let [own, theirs] =
        [&direct, &other].map(|side| format!("/api/v1/namespaces/{}", side.namespace));
    direct
        .client
        .patch(&own, &json!({"metadata": {"labels": {"team": "x"}}}))
        .fails(403);
    for path in [
        &other.path("/api/v1/secrets"),
        &theirs,
        "/api/v1/namespaces",
        "/api/v1/namespaces/kubeveil-system/secrets",
        PODS,
        "/api/v1/nodes",
    ] {
        direct.client.get(path).fails(403);
    }
}
