//! The namespaces that a tenant cannot have.

use kubeveil_tests::{Tenant, eventually, json};

use super::{NAMESPACES, plain_namespace, pod, run};

#[test]
fn a_namespace_that_reaches_further_is_refused() {
    let tenant = Tenant::create();
    let host = &tenant.host;
    for own in ["default", "kube-system", "kube-public", "kubeveil-system"] {
        run(&tenant, "adopt", own).fails("the host's own");
    }
    run(&tenant, "adopt", "absent").fails("no namespace absent");
    run(&tenant, "adopt", &tenant.host_namespace("default")).fails("belongs to the tenant");

    let shop = &plain_namespace(&tenant, "shop");
    let store = &plain_namespace(&tenant, "store");
    let label = format!("label namespace {shop} kubeveil.dev/tenant={}", tenant.name);
    host.kubectl(&label).fails("kubeveil tenant adopt");
    tenant.admin.create_namespace(shop);
    host.kubectl(&format!(
        "create clusterrolebinding {shop} --clusterrole none --group system:serviceaccounts:{shop}"
    ))
    .ok();
    host.kubectl(&format!(
        "-n {store} create rolebinding guest --clusterrole view --serviceaccount {shop}:app"
    ))
    .ok();
    // With no rules, the host never calls it.
    let webhook = json!({"metadata": {"name": shop}, "webhooks": [{
        "name": "unused.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": shop, "name": "hook"}},
    }]});
    host.post(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        &webhook,
    )
    .ok();
    let refusal = run(&tenant, "adopt", &format!("{shop} --force")).fails("cannot be adopted");
    for cause in [
        "of that name already",
        &format!("ClusterRoleBinding {shop}"),
        &format!("RoleBinding {store}/guest"),
        "ValidatingWebhookConfiguration",
    ] {
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }

    // The gateway checks for itself, since a request may have waited for it.
    let path = format!("/apis/kubeveil.dev/v1alpha1/tenants/{}/status", tenant.name);
    let namespace = || host.get(&format!("{NAMESPACES}/{shop}")).ok()["metadata"].take();
    host.patch(
        &path,
        &json!({"status": {"adopted": {shop: {"uid": namespace()["uid"], "phase": "Requested"}}}}),
    )
    .ok();
    eventually("the refusal", || {
        let record = host.get(&path).ok()["status"]["adopted"][shop].take();
        (record["phase"] == "Refused").then_some(()).ok_or(record)
    });
    assert!(namespace()["labels"]["kubeveil.dev/tenant"].is_null());

    let mut agent = pod("agent");
    agent["spec"]["hostNetwork"] = true.into();
    host.post(&format!("{NAMESPACES}/{store}/pods"), &agent)
        .ok();
    let refused = run(&tenant, "adopt", store);
    assert!(refused.stdout.contains("hostNetwork"), "{refused:?}");
    refused.fails("--force");
    run(&tenant, "adopt", &format!("{store} --force")).ok();
}
