//! Tenants and their namespaces, from admission to deletion.

use kubeveil_tests::{Client, Gateway, Tenant, Value, eventually, json, wait_until};

use super::{BINDINGS, Direct, NETWORK_POLICIES, TENANTS, within};

fn create(host: &Client, name: &str, spec: Value) -> kubeveil_tests::Response {
    host.post(TENANTS, &json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": name}, "spec": spec}))
}

/// Waits for a condition with this reason, and returns its message.
#[track_caller]
fn await_reason(host: &Client, tenant: &str, reason: &str) -> String {
    eventually(reason, || {
        let status = host.get(&format!("{TENANTS}/{tenant}")).ok()["status"].take();
        let found = status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|condition| condition["reason"] == reason);
        found
            .map(|condition| condition["message"].as_str().unwrap().to_owned())
            .ok_or(status.to_string())
    })
}

#[test]
fn the_host_refuses_names_whose_prefixes_could_overlap() {
    let host = &Gateway::shared().host().admin;
    for name in ["a--b", "a.b", &"x".repeat(31)] {
        assert!(
            create(host, name, json!({}))
                .fails(422)
                .contains("at most 30")
        );
    }
    let mislabelled =
        json!({"metadata": {"name": "plain", "labels": {"kubeveil.dev/tenant": "acme"}}});
    assert!(
        host.post("/api/v1/namespaces", &mislabelled)
            .fails(403)
            .contains("TENANT--*")
    );
}

#[test]
fn a_tenant_does_not_take_over_a_strangers_namespace() {
    let gateway = Gateway::shared();
    let host = &gateway.host().admin;
    host.create_namespace("squatter--data");
    gateway
        .kubeveil("tenant create squatter")
        .fails("squatter--data");

    create(host, "squatter", json!({})).ok();
    assert!(await_reason(host, "squatter", "NamespaceConflict").contains("squatter--data"));
    let kubeconfig = gateway
        .kubeveil(&format!("kubeconfig squatter --server {}", gateway.url()))
        .ok();
    Client::from_kubeconfig(&kubeconfig)
        .get("/api/v1/configmaps")
        .fails(401);
    gateway.kubeveil("tenant delete squatter").ok();
    assert_eq!(
        host.get("/api/v1/namespaces/squatter--data").ok()["status"]["phase"],
        "Active"
    );
    assert_eq!(
        host.get(&within("squatter--data", BINDINGS)).ok()["items"],
        json!([])
    );

    create(host, "squatter", json!({})).ok();
    await_reason(host, "squatter", "NamespaceConflict");
    host.kubectl("label namespace squatter--data kubeveil.dev/tenant=squatter")
        .ok();
    await_reason(host, "squatter", "Ready");
}

#[test]
fn a_copied_tenant_is_not_admitted_by_its_finalizer_or_status() {
    let gateway = Gateway::shared();
    let host = &gateway.host().admin;
    let original = Tenant::create();
    host.create_namespace("billing--prod");
    let mut copy = host.get(&format!("{TENANTS}/{}", original.name)).ok();
    assert_eq!(copy["status"]["admittedUid"], copy["metadata"]["uid"]);
    copy["metadata"] = json!({"name": "billing", "finalizers": ["kubeveil.dev/namespaces"]});
    host.post(TENANTS, &copy).ok();
    await_reason(host, "billing", "NamespaceConflict");
    host.patch(
        &format!("{TENANTS}/billing/status"),
        &json!({"status": copy["status"]}),
    )
    .ok();
    await_reason(host, "billing", "NamespaceConflict");

    gateway.kubeveil("tenant delete billing").ok();
    let namespace = host.get("/api/v1/namespaces/billing--prod").ok();
    assert_eq!(namespace["status"]["phase"], "Active");
    assert!(namespace["metadata"]["labels"]["kubeveil.dev/tenant"].is_null());
}

#[test]
fn the_host_refuses_quota_keys_that_would_leave_namespaces_half_made() {
    let host = &Gateway::shared().host().admin;
    let try_quota = |key: &str| {
        let tenant = json!({
            "apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant",
            "metadata": {"name": "counted"}, "spec": {"namespaceQuota": {key: 5}},
        });
        host.post(&format!("{TENANTS}?dryRun=All"), &tenant)
    };
    for key in [
        "pod",
        "Pods",
        "limits.storage",
        "rolebindings",
        "count/",
        "a/b/c",
    ] {
        assert!(
            try_quota(key).fails(422).contains("a ResourceQuota knows"),
            "{key}"
        );
    }
    for key in [
        "resourcequotas",
        "count/limitranges",
        "count/networkpolicies.networking.k8s.io",
        "count/rolebindings.rbac.authorization.k8s.io",
    ] {
        assert!(try_quota(key).fails(422).contains("guards out"), "{key}");
    }
    for key in [
        "cpu",
        "services.nodeports",
        "requests.hugepages-2Mi",
        "requests.nvidia.com/gpu",
        "count/jobs.batch",
        "gold.storageclass.storage.k8s.io/requests.storage",
    ] {
        try_quota(key).ok();
    }
}

#[test]
fn a_guard_that_cannot_be_made_withholds_the_bindings_and_says_why() {
    let host = &Gateway::shared().host().admin;
    let defaults = json!({"requests": {"cpu": 2}, "limits": {"cpu": 1}});
    create(
        host,
        "misconfigured",
        json!({"containerDefaults": defaults, "access": [{"role": "no-such-role"}]}),
    )
    .ok();
    assert!(await_reason(host, "misconfigured", "Failed").contains("greater than"));
    assert!(await_reason(host, "misconfigured", "UnknownRole").contains("no-such-role"));
    assert_eq!(
        host.get(&within("misconfigured--default", BINDINGS)).ok()["items"],
        json!([])
    );
    Tenant::create();

    host.patch(
        &format!("{TENANTS}/misconfigured"),
        &json!({"spec": {"containerDefaults": null}}),
    )
    .ok();
    await_reason(host, "misconfigured", "Ready");
}

#[test]
fn a_half_made_namespace_is_finished() {
    let direct = Direct::admin(json!({}));
    let name = direct.tenant.host_namespace("half");
    let labels = json!({"kubeveil.dev/tenant": direct.tenant.name});
    direct
        .tenant
        .host
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": name, "labels": labels}}),
        )
        .ok();
    let policies = eventually("access", || {
        direct.client.get(&within(&name, NETWORK_POLICIES)).result()
    });
    assert_eq!(policies["items"].as_array().unwrap().len(), 2);
    let namespace = direct.tenant.stored("/api/v1/namespaces/half");
    assert_eq!(
        namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "baseline"
    );
}

#[test]
fn bindings_and_isolation_outlast_the_tenants_own_finalizers() {
    let direct = Direct::with_role("edit", json!({}));
    let host = &direct.tenant.host;
    let name = direct.tenant.host_namespace("kube-system");
    let namespace = format!("/api/v1/namespaces/{name}");
    let maps = within(&name, "/api/v1/configmaps");
    direct
        .client
        .post(
            &maps,
            &json!({"metadata": {"name": "held", "finalizers": ["example.test/hold"]}}),
        )
        .ok();
    let uid = host.delete(&namespace).ok()["metadata"]["uid"].take();
    wait_until("a full round of the namespace controller", || {
        host.get(&namespace).text().contains("example.test/hold")
    });

    await_reason(host, &direct.tenant.name, "Provisioning");
    host.get(&format!(
        "{}/kubeveil-isolation",
        within(&name, NETWORK_POLICIES)
    ))
    .ok();
    direct
        .client
        .patch(
            &format!("{maps}/held"),
            &json!({"metadata": {"finalizers": null}}),
        )
        .ok();
    wait_until("the namespace to be made again", || {
        host.get(&namespace)
            .result()
            .is_ok_and(|new| new["metadata"]["uid"] != uid)
    });
    eventually("access", || direct.client.get(&maps).result());
}

#[test]
fn the_namespace_limit_holds_for_creators_that_race() {
    let tenant = Tenant::with_spec(json!({"namespaceLimit": 4}));
    let create = |number: u8| {
        tenant
            .admin
            .post(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": format!("n{number}")}}),
            )
            .status
    };
    let mut codes: Vec<_> = std::thread::scope(|scope| {
        let creators = [0, 1, 2, 3, 4, 5].map(|number| scope.spawn(move || create(number)));
        creators.map(|creator| creator.join().unwrap()).into()
    });
    codes.sort_unstable();
    assert_eq!(codes, [201, 201, 403, 403, 403, 403]);
}

#[test]
fn reserved_keys_stay_closed_until_the_spec_opens_them_and_ours_for_ever() {
    let tenant = Tenant::create();
    let label = |key: &str| {
        tenant.admin.patch(
            "/api/v1/namespaces/default",
            &json!({"metadata": {"labels": {key: "privileged"}}}),
        )
    };
    label("team").ok();
    let is_on_the_host = || {
        label("istio-injection").ok();
        tenant.stored("/api/v1/namespaces/default")["metadata"]["labels"]["istio-injection"]
            .is_string()
    };
    assert!(!is_on_the_host());

    let ours = "pod-security.kubernetes.io/enforce";
    tenant.patch_spec(json!({"allow": {"namespaceLabels": ["istio-injection", ours]}}));
    wait_until("the allowed label", is_on_the_host);
    label(ours).fails(403);
}

/// This is what is left when someone takes the finalizer off a Tenant and deletes it.
#[test]
fn a_namespace_whose_tenant_is_gone_can_still_be_deleted() {
    let host = &Gateway::shared().host().admin;
    let labels = json!({"kubeveil.dev/tenant": "orphan"});
    host.post(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "orphan--a", "labels": labels}}),
    )
    .ok();
    let metadata = json!({"name": "kubeveil-admins", "labels": {"kubeveil.dev/guard": "true"}, "finalizers": ["kubeveil.dev/last"]});
    host.post(
        &within("orphan--a", BINDINGS),
        &json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "view"}}),
    )
    .ok();
    host.delete("/api/v1/namespaces/orphan--a").ok();
    wait_until("the namespace to go", || {
        host.get("/api/v1/namespaces/orphan--a").status == 404
    });
}
