//! What neither a tenant nor a slip of the host's admin can do on a default install.

use kubeveil_tests::{Tenant, eventually, json};

use super::{NETWORK_POLICIES, policies::assert_lifted_by, within};

const NAMESPACES: &str = "/api/v1/namespaces";

#[test]
fn snippets_need_their_key_allowed() {
    let key = "nginx.ingress.kubernetes.io/configuration-snippet";
    let ingresses = "/apis/networking.k8s.io/v1/ingresses";
    let ingress = |key: &str| json!({"metadata": {"name": "web", "annotations": {key: "a"}}, "spec": {"rules": [{"host": "a.example"}]}});
    let service = json!({"metadata": {"name": "web", "annotations": {"haproxy.org/backend-config-snippet": "a"}}, "spec": {"ports": [{"port": 80}]}});
    let allow = json!({"ingressHosts": ["a.example"], "ingressSnippets": [key, "haproxy.org/backend-config-snippet"]});
    let direct = assert_lifted_by(
        json!({"allow": allow}),
        &[("/api/v1/services", service, "allow.ingressSnippets")],
    );
    direct.assert_refused(
        ingresses,
        &ingress("nginx.ingress.kubernetes.io/server-snippet"),
        "allow.ingressSnippets",
    );
    direct.assert_allowed(
        ingresses,
        &ingress("nginx.ingress.kubernetes.io/rewrite-target"),
    );
    direct
        .client
        .post(&direct.path(ingresses), &ingress(key))
        .ok();

    direct
        .tenant
        .patch_spec(json!({"allow": {"ingressSnippets": null}}));
    let annotate = |key: &str| {
        direct.client.patch(
            &format!("{}/web?dryRun=All", direct.path(ingresses)),
            &json!({"metadata": {"annotations": {key: "b"}}}),
        )
    };
    kubeveil_tests::wait_until("the snippet to be frozen", || annotate(key).status == 403);
    annotate("note").ok();
}

#[test]
fn a_label_that_the_host_selects_namespaces_by_is_reserved() {
    let tenant = Tenant::create();
    let label = |key: &str, value: &str| {
        tenant.admin.patch(
            &format!("{NAMESPACES}/default?dryRun=All"),
            &json!({"metadata": {"labels": {key: value}}}),
        )
    };
    let is_inert = |key: &str, value: &str| {
        let answer = label(key, value);
        let is_inert = answer.header("warning").contains("no effect");
        assert_eq!(answer.ok()["metadata"]["labels"][key], value);
        is_inert
    };
    assert!(is_inert("kubernetes.azure.com/managedby", "aks"));

    let keys = ["policy", "hook", "binding", "own"]
        .map(|what| format!("{what}.{}.example/trusted", tenant.name));
    let selector = |key: &str| json!({"matchLabels": {key: "yes"}});
    let policy = |key: &str| json!({"metadata": {"name": tenant.name}, "spec": {"podSelector": selector("nobody"), "ingress": [{"from": [{"namespaceSelector": selector(key)}]}]}});
    assert!(!keys.iter().any(|key| is_inert(key, "yes")));
    tenant
        .admin
        .post(&within("default", NETWORK_POLICIES), &policy(&keys[3]))
        .ok();
    tenant
        .host
        .post(&within("default", NETWORK_POLICIES), &policy(&keys[0]))
        .ok();
    // With no rules the webhook is never called, and with no policy the binding does nothing.
    let webhook = json!({
        "name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "namespaceSelector": {"matchExpressions": [{"key": keys[1], "operator": "DoesNotExist"}]},
    });
    let binding = json!({"policyName": "absent", "validationActions": ["Deny"], "matchResources": {"namespaceSelector": selector(&keys[2])}});
    for (resource, field, content) in [
        (
            "mutatingwebhookconfigurations",
            "webhooks",
            json!([webhook]),
        ),
        ("validatingadmissionpolicybindings", "spec", binding),
    ] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        tenant
            .host
            .post(
                &path,
                &json!({"metadata": {"name": tenant.name}, field: content}),
            )
            .ok();
    }

    for key in &keys[..3] {
        kubeveil_tests::wait_until(key, || is_inert(key, "yes"));
    }
    assert!(!is_inert(&keys[0], "no") && !is_inert(&keys[3], "yes"));
    tenant.patch_spec(json!({"allow": {"namespaceLabels": [keys[0]]}}));
    assert!(!is_inert(&keys[0], "yes"));
}

#[test]
fn a_name_of_a_tenant_is_refused_unless_it_is_handed_over() {
    let tenant = Tenant::create();
    let name = tenant.host_namespace("billing");
    let refusal = tenant
        .host
        .post(NAMESPACES, &json!({"metadata": {"name": name}}))
        .fails(403);
    assert!(refusal.contains("belongs to a tenant"), "{refusal}");
    tenant
        .host
        .post(
            NAMESPACES,
            &json!({"metadata": {"name": format!("no-{name}")}}),
        )
        .ok();

    tenant
        .host
        .post(
            NAMESPACES,
            &json!({"metadata": {"name": name, "labels": {"kubeveil.dev/tenant": tenant.name}}}),
        )
        .ok();
    eventually("the tenant to have it", || {
        tenant
            .admin
            .get(&format!("{NAMESPACES}/billing/secrets"))
            .result()
    });
}

#[test]
fn deleting_the_crd_is_refused() {
    let tenant = Tenant::create();
    tenant
        .host
        .kubectl("delete crd tenants.kubeveil.dev --dry-run=server")
        .fails("kubeveil uninstall");
}

#[test]
fn the_guards_are_those_of_the_syncer() {
    let (cases, allow) = kubeveil_tests::GuardCase::all();
    let tenant = Tenant::create();
    tenant.admin.wait_for_namespace("default");
    let create = |case: &kubeveil_tests::GuardCase| {
        tenant.admin.post(&case.collection("default"), &case.object)
    };
    for case in &cases {
        assert!(
            create(case).fails(403).contains(&case.cause),
            "{}",
            case.cause
        );
    }
    tenant.patch_spec(json!({"allow": allow}));
    cases.iter().for_each(|case| {
        drop(kubeveil_tests::eventually(&case.cause, || {
            create(case).result()
        }))
    });

    let ingress = format!("{}/{}", cases[9].collection("default"), "case-9");
    for alias in ["bank.example", "~.*|.shop.example"] {
        let patch = json!({"metadata": {"annotations": {"nginx.ingress.kubernetes.io/server-alias": alias}}});
        assert!(
            tenant
                .admin
                .patch(&ingress, &patch)
                .fails(403)
                .contains("server-alias")
        );
    }
}
