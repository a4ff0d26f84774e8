//! What a webhook is asked, and what its answer does.

use kubeveil_tests::{Tenant, Value, Webhook, json, wait_until};

use super::{
    MUTATING, VALIDATING, allow, await_call, change, configuration, create_dry, deny, hook,
    with_loopback,
};
use crate::own_kinds::{GROUP, crd, install, object};
use crate::support::{configmaps, text};

/// Adds its mark to the annotation `trail`.
fn marking(mark: &'static str) -> Webhook {
    Webhook::start(move |request| {
        if request["object"].is_null() {
            return allow();
        }
        let mut annotations = request["object"]["metadata"]["annotations"].clone();
        annotations["trail"] = format!(
            "{}{mark}",
            annotations["trail"].as_str().unwrap_or_default()
        )
        .into();
        change(json!([{"op": "add", "path": "/metadata/annotations", "value": annotations}]))
    })
}

fn trail(object: &Value) -> &str {
    object["metadata"]["annotations"]["trail"]
        .as_str()
        .unwrap_or_default()
}

#[test]
fn a_service_is_asked_in_the_tenants_names_and_changes_warns_or_denies() {
    let tenant = Tenant::create();
    let webhook = Webhook::start(|request| match text(&request["name"]) {
        "bad" => deny("it is bad"),
        _ if request["operation"] == "DELETE" => allow(),
        _ => {
            let mut answer = change(
                json!([{"op": "add", "path": "/data", "value": {"in": request["namespace"]}}]),
            )?;
            answer["warnings"] = json!(["mind the gap"]);
            Some(answer)
        }
    });
    tenant.run_webhook(&webhook);
    let hooks = [hook(
        "a",
        &webhook,
        &["configmaps"],
        json!({"clientConfig": webhook.by_service()}),
    )];
    tenant
        .admin
        .post(MUTATING, &configuration("one", &hooks))
        .ok();
    await_call(&tenant, &webhook, &json!({"name": "trial"}));
    assert_eq!(webhook.requests()[0]["dryRun"], true);

    let created = tenant.admin.post(
        &configmaps("default"),
        &json!({"metadata": {"name": "good"}}),
    );
    assert!(created.header("warning").contains("mind the gap"));
    assert_eq!(created.ok()["data"], json!({"in": "default"}));
    let denial = tenant
        .admin
        .post(
            &configmaps("default"),
            &json!({"metadata": {"name": "bad"}}),
        )
        .fails(403);
    assert_eq!(
        denial,
        r#"admission webhook "a.example.com" denied the request: it is bad"#
    );
    tenant
        .admin
        .delete(&format!("{}/good", configmaps("default")))
        .ok();

    let seen = webhook.requests();
    assert_eq!(
        seen.last().unwrap()["oldObject"]["metadata"]["namespace"],
        "default"
    );
    let seen = Value::from(seen).to_string();
    assert!(
        !seen.contains(&tenant.name) && !seen.contains("kubeveil:tenants"),
        "{seen}"
    );

    tenant.admin.delete(&format!("{MUTATING}/one")).ok();
    wait_until("the webhook to be left out", || {
        create_dry(&tenant, "default", json!({"name": "bad"})).status == 201
    });
}

#[test]
fn a_selector_sees_an_inert_label_and_reserves_none() {
    let tenant = Tenant::with_spec(with_loopback());
    let webhook = Webhook::start(|_| deny("no"));
    let terms =
        ["control-plane", "unchecked"].map(|key| json!({"key": key, "operator": "DoesNotExist"}));
    let narrowed = json!({"namespaceSelector": {"matchExpressions": terms}});
    let hooks = [hook("a", &webhook, &["configmaps"], narrowed)];
    tenant
        .admin
        .post(VALIDATING, &configuration("one", &hooks))
        .ok();
    await_call(&tenant, &webhook, &json!({"name": "a"}));

    for key in ["control-plane", "unchecked"] {
        let namespace = json!({"metadata": {"name": key, "labels": {key: "yes"}}});
        tenant.admin.post("/api/v1/namespaces", &namespace).ok();
        create_dry(&tenant, key, json!({"name": "a"})).ok();
    }
}

#[test]
fn selectors_and_match_conditions_go_by_the_tenants_names() {
    let tenant = Tenant::with_spec(with_loopback());
    tenant.admin.create_namespace("spared");
    tenant.admin.create_namespace("other");
    let webhook = Webhook::start(|_| deny("no"));
    let narrowed = json!({
        "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["spared"]}]},
        "objectSelector": {"matchLabels": {"check": "yes"}},
        "matchConditions": [
            {"name": "place", "expression": "request.namespace != 'other' // a comment"},
            {"name": "name", "expression": "!object.metadata.name.startsWith('free')"},
        ],
    });
    tenant
        .admin
        .post(
            VALIDATING,
            &configuration("one", &[hook("a", &webhook, &["configmaps"], narrowed)]),
        )
        .ok();
    let checked = |name: &str| json!({"name": name, "labels": {"check": "yes"}});
    await_call(&tenant, &webhook, &checked("a"));

    create_dry(&tenant, "default", checked("a")).fails(403);
    create_dry(&tenant, "default", json!({"name": "a"})).ok();
    create_dry(&tenant, "default", checked("free")).ok();
    create_dry(&tenant, "spared", checked("a")).ok();
    create_dry(&tenant, "other", checked("a")).ok();

    let asking = json!({"matchConditions": [{"name": "a", "expression": "authorizer.group('').resource('nodes').check('get').allowed()"}]});
    let refused = tenant.admin.post(
        VALIDATING,
        &configuration("two", &[hook("a", &webhook, &["configmaps"], asking)]),
    );
    assert!(
        refused.status >= 400 && refused.text().contains("authorizer"),
        "{refused:?}"
    );
}

#[test]
fn a_failure_goes_by_the_failure_policy() {
    let tenant = Tenant::with_spec(with_loopback());
    let webhook = Webhook::start(|_| None);
    let hooks = [hook(
        "a",
        &webhook,
        &["configmaps"],
        json!({"timeoutSeconds": 1}),
    )];
    tenant
        .admin
        .post(VALIDATING, &configuration("one", &hooks))
        .ok();
    await_call(&tenant, &webhook, &json!({"name": "a"}));
    let failure = create_dry(&tenant, "default", json!({"name": "a"})).fails(500);
    assert!(
        failure.contains(r#"failed calling webhook "a.example.com""#),
        "{failure}"
    );

    tenant.admin.kubectl(r#"patch validatingwebhookconfiguration one -p {"webhooks":[{"name":"a.example.com","failurePolicy":"Ignore"}]}"#).ok();
    wait_until("the failure to be passed over", || {
        create_dry(&tenant, "default", json!({"name": "a"})).status == 201
    });
}

#[test]
fn they_run_in_order_and_again_if_they_ask_on_built_in_and_own_kinds_and_namespaces() {
    let tenant = Tenant::with_spec(with_loopback());
    install(&tenant.admin, &crd("Jar", "Namespaced"));
    install(&tenant.admin, &crd("Cellar", "Cluster"));
    let (first, second) = (marking("1"), marking("2"));
    let resources = [
        "configmaps",
        "jars",
        "cellars",
        "namespaces",
        "clusterroles",
    ];
    tenant
        .admin
        .post(
            MUTATING,
            &configuration("b", &[hook("same", &second, &resources, json!({}))]),
        )
        .ok();
    let again = json!({"reinvocationPolicy": "IfNeeded"});
    tenant
        .admin
        .post(
            MUTATING,
            &configuration("a", &[hook("same", &first, &resources, again)]),
        )
        .ok();
    await_call(&tenant, &first, &json!({"name": "a"}));

    let plain = json!({"metadata": {"name": "made"}});
    for (path, body) in [
        (configmaps("default"), plain.clone()),
        (
            format!("/apis/{GROUP}/v1/namespaces/default/jars"),
            object("Jar", "made"),
        ),
        (
            format!("/apis/{GROUP}/v1/cellars"),
            object("Cellar", "made"),
        ),
        ("/api/v1/namespaces".into(), plain.clone()),
        (
            "/apis/rbac.authorization.k8s.io/v1/clusterroles".into(),
            plain,
        ),
    ] {
        assert_eq!(
            trail(&tenant.admin.post(&path, &body).ok()),
            "121",
            "{path}"
        );
        let patched = tenant
            .admin
            .patch(
                &format!("{path}/made"),
                &json!({"metadata": {"labels": {"a": "b"}}}),
            )
            .ok();
        assert_eq!(
            (trail(&patched), &patched["metadata"]["labels"]["a"]),
            ("121121", &json!("b")),
            "{path}"
        );
        tenant.admin.delete(&format!("{path}/made")).ok();
    }
    let seen = Value::from(first.requests()).to_string();
    assert!(
        seen.contains(r#""group":"own.test""#) && !seen.contains(&tenant.host_namespace("")),
        "{seen}"
    );
}

#[test]
fn a_url_must_be_allowed_and_a_tenant_has_only_so_many() {
    let tenant = Tenant::create();
    let webhook = Webhook::start(|_| allow());
    let refusal = tenant
        .admin
        .post(
            VALIDATING,
            &configuration("one", &[hook("a", &webhook, &["pods"], json!({}))]),
        )
        .fails(403);
    assert!(refusal.contains("spec.allow.webhookHosts"), "{refusal}");

    let by_service = json!({"clientConfig": webhook.by_service()});
    let hooks = Vec::from_iter(
        (0..64).map(|n| hook(&format!("h{n}"), &webhook, &["pods"], by_service.clone())),
    );
    tenant
        .admin
        .post(VALIDATING, &configuration("many", &hooks))
        .ok();
    let refusal = tenant
        .admin
        .post(VALIDATING, &configuration("more", &hooks[..1]))
        .fails(403);
    assert!(refusal.contains("64"), "{refusal}");
}

#[test]
fn a_denied_deletion_of_a_cluster_scoped_object_deletes_nothing() {
    let tenant = Tenant::with_spec(with_loopback());
    let admin = &tenant.admin;
    admin.create_namespace("kept");
    admin
        .kubectl("create clusterrole kept --verb get --resource pods")
        .ok();
    let webhook = Webhook::start(|_| deny("keep it"));
    let hooks = [hook(
        "a",
        &webhook,
        &["namespaces", "clusterroles"],
        json!({}),
    )];
    admin.post(VALIDATING, &configuration("one", &hooks)).ok();

    for kind in ["namespace", "clusterrole"] {
        for (flag, is_dry) in [("none", false), ("server", true)] {
            admin
                .kubectl(&format!("delete {kind} kept --dry-run={flag}"))
                .fails("keep it");
            assert_eq!(webhook.requests().last().unwrap()["dryRun"], is_dry);
        }
        let kept = admin.kubectl(&format!("get {kind} kept -o json")).json();
        assert_eq!(kept["metadata"]["deletionTimestamp"], Value::Null);
    }
    webhook.answer_with(|_| allow());
    admin.kubectl("delete clusterrole kept").ok();
}

#[test]
fn a_selector_goes_by_a_reserved_label_as_the_tenant_wrote_it() {
    let tenant = Tenant::with_spec(with_loopback());
    let system = json!({"metadata": {"name": "system", "labels": {"control-plane": "manager"}}});
    tenant.admin.post("/api/v1/namespaces", &system).ok();
    let [outside, inside] = ["outside", "inside"].map(|name| Webhook::start(move |_| deny(name)));
    let by = |operator: &str| json!({"namespaceSelector": {"matchExpressions": [{"key": "control-plane", "operator": operator}]}});
    let hooks = [
        hook("a", &outside, &["configmaps"], by("DoesNotExist")),
        hook("b", &inside, &["configmaps"], by("Exists")),
    ];
    tenant
        .admin
        .post(VALIDATING, &configuration("one", &hooks))
        .ok();
    await_call(&tenant, &outside, &json!({"name": "a"}));

    for (namespace, denial) in [("default", "outside"), ("system", "inside")] {
        assert!(
            create_dry(&tenant, namespace, json!({"name": "a"}))
                .fails(403)
                .ends_with(denial)
        );
    }
    assert!(
        outside
            .requests()
            .iter()
            .all(|request| request["namespace"] == "default")
    );
}
