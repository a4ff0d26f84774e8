//! The objects that the gateway keeps in a namespace: closed to the tenant, and repaired after
//! anyone else.

use kubeveil_tests::{Tenant, Value, eventually, json, names, wait_until};

use super::{BINDINGS, Direct, NETWORK_POLICIES, PODS, pod, within};

const GUARDS: [(&str, &str); 4] = [
    (NETWORK_POLICIES, "kubeveil-isolation"),
    ("/api/v1/limitranges", "kubeveil-defaults"),
    ("/api/v1/resourcequotas", "kubeveil-quota"),
    (BINDINGS, "kubeveil-admins"),
];

/// The host stores these amounts in another spelling than they are given in.
fn with_all_guards() -> Direct {
    Direct::admin(
        json!({"namespaceQuota": {"pods": 1, "limits.cpu": "2000m"}, "containerDefaults": {"limits": {"cpu": "0.5"}}}),
    )
}

#[test]
fn a_tenant_can_read_its_guards_and_nothing_more() {
    let direct = with_all_guards();
    for (collection, name) in GUARDS {
        let path = format!("{}/{name}", direct.path(collection));
        let mut guard = direct.client.get(&path).ok();
        for response in [
            direct.client.patch(
                &path,
                &json!({"metadata": {"finalizers": null, "labels": null}}),
            ),
            direct.client.delete(&path),
            direct.client.delete(&direct.path(collection)),
        ] {
            assert!(response.fails(403).contains("belong to the gateway"));
        }
        assert!(direct.client.get(&path).ok()["metadata"]["deletionTimestamp"].is_null());

        if collection == NETWORK_POLICIES {
            // These name host namespaces, which another policy would refuse.
            guard["spec"]["egress"].take();
            guard["spec"]["ingress"].take();
        }
        guard["metadata"] = json!({"generateName": "kubeveil-"});
        direct.assert_refused(collection, &guard, "belong to the gateway");
        guard["metadata"] = json!({"name": "mine", "labels": {"kubeveil.dev/guard": "true"}});
        direct.assert_refused(collection, &guard, "belongs to the gateway");
        guard["metadata"] = json!({"name": "mine"});
        direct.assert_allowed(collection, &guard);
    }
}

#[test]
fn a_tenants_own_quota_cannot_keep_later_guards_out() {
    let tenant = Tenant::create();
    let quotas = within("default", "/api/v1/resourcequotas");
    let hard = json!({
        "resourcequotas": "1",
        "count/limitranges": "0",
        "count/rolebindings.rbac.authorization.k8s.io": "0",
    });
    let quota = |name| json!({"metadata": {"name": name}, "spec": {"hard": hard}});
    let status = || tenant.admin.get(&format!("{quotas}/own")).ok()["status"].take();
    let is_full = || {
        let refusal = tenant
            .admin
            .post(&format!("{quotas}?dryRun=All"), &quota("second"));
        refusal.text().contains("exceeded quota: own")
    };
    tenant.admin.post(&quotas, &quota("own")).ok();
    wait_until("the quota to count itself", || {
        status()["used"]["resourcequotas"] == "1" && is_full()
    });

    for pods in ["1", "2"] {
        tenant.patch_spec(json!({
            "namespaceQuota": {"pods": pods},
            "containerDefaults": {"limits": {"cpu": "1"}},
            "access": [{"role": "view", "users": ["ann"]}],
        }));
        let guard = tenant.admin.get(&format!("{quotas}/kubeveil-quota")).ok();
        assert_eq!(guard["status"]["hard"]["pods"], pods);
    }
    tenant
        .admin
        .kubectl("get limitrange/kubeveil-defaults rolebinding/kubeveil-access-view")
        .ok();
    assert_eq!(status()["hard"], hard);
    assert_eq!(status()["used"]["resourcequotas"], "2");
    wait_until("the quota to hold again", is_full);
    eventually("the tenant's writes", || {
        tenant.admin.kubectl("create configmap after").result()
    });
}

#[test]
fn quota_and_defaults_follow_the_spec() {
    let direct = with_all_guards();
    let first = eventually("the first pod", || {
        direct
            .client
            .post(&direct.path(PODS), &pod(json!({})))
            .result()
    });
    assert_eq!(
        first["spec"]["containers"][0]["resources"]["limits"]["cpu"],
        "500m"
    );
    direct.assert_refused(PODS, &pod(json!({})), "exceeded quota: kubeveil-quota");

    direct
        .tenant
        .patch_spec(json!({"namespaceQuota": null, "containerDefaults": null}));
    for collection in ["/api/v1/limitranges", "/api/v1/resourcequotas"] {
        assert_eq!(
            names(&direct.client.get(&direct.path(collection)).ok()),
            [""; 0]
        );
    }
}

#[test]
fn drift_is_repaired() {
    let direct = with_all_guards();
    let host = &direct.tenant.host;
    let content = |guard: Value| match guard["metadata"]["deletionTimestamp"].is_null() {
        true => json!([
            guard["spec"],
            guard["subjects"],
            guard["metadata"]["labels"],
            guard["metadata"]["finalizers"]
        ]),
        false => Value::Null,
    };
    let damage = [
        json!({"spec": {"podSelector": {"matchLabels": {"matches": "nothing"}}}}),
        json!({"spec": {"limits": []}}),
        json!({"spec": {"hard": {"pods": null, "secrets": "1"}}}),
        json!({"subjects": [{"kind": "User", "name": "stranger"}]}),
    ];
    for ((collection, name), damage) in GUARDS.into_iter().zip(damage) {
        let path = format!("{}/{name}", direct.path(collection));
        let intact = content(host.get(&path).ok());
        let await_repair = || wait_until(&path, || content(host.get(&path).json()) == intact);
        for patch in [
            damage,
            json!({"metadata": {"labels": null, "finalizers": null}}),
        ] {
            assert_ne!(content(host.patch(&path, &patch).ok()), intact);
            await_repair();
        }
        host.delete(&path).ok();
        await_repair();
    }

    let namespace = format!("/api/v1/namespaces/{}", direct.namespace);
    let intact = host.get(&namespace).ok()["metadata"]["labels"].take();
    let labels =
        json!({"kubeveil.dev/tenant": null, "pod-security.kubernetes.io/enforce": "privileged"});
    host.patch(
        &namespace,
        &json!({"metadata": {"labels": labels, "annotations": {"kubeveil.dev/allowed-tolerations": "*"}}}),
    )
    .ok();
    wait_until("the markers", || {
        let metadata = host.get(&namespace).ok()["metadata"].take();
        metadata["labels"] == intact && metadata["annotations"].is_null()
    });
}

#[test]
fn access_follows_the_spec_in_every_namespace() {
    let direct = Direct::with_role("view", json!({}));
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        direct.tenant.host_namespace("kube-system")
    );
    direct.client.get(&maps).ok();
    direct
        .client
        .post(&maps, &json!({"metadata": {"name": "a"}}))
        .fails(403);

    direct.tenant.patch_spec(
        json!({"access": [{"role": "edit", "users": ["ann"], "groups": ["system:authenticated"]}]}),
    );
    let bindings = direct.tenant.host.get(&direct.path(BINDINGS)).ok();
    assert_eq!(
        names(&bindings),
        ["kubeveil-access-edit", "kubeveil-admins"]
            .map(|name| format!("{}/{name}", direct.namespace))
    );
    let subjects = &bindings["items"][0]["subjects"];
    assert_eq!(
        subjects[0]["name"],
        direct.tenant.host_subject("system:authenticated")
    );
    assert_eq!(subjects[1]["name"], direct.tenant.host_subject("ann"));
    wait_until("the old role to end", || {
        direct.client.get(&maps).status == 403
    });
}
