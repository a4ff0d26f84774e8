//! The labels and annotations of a Namespace that are reserved on the host.

use kubeveil_tests::{Tenant, Value, eventually, json, names, query, wait_until};

const NAMESPACES: &str = "/api/v1/namespaces";
const SHOP: &str = "/api/v1/namespaces/shop";
const KEY: &str = "control-plane";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

fn shop(labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}})
}

/// One of the labels of `shop`, as the tenant reads it and as the host has it.
fn label(tenant: &Tenant, key: &str) -> Value {
    let shown = tenant.admin.get(SHOP).ok();
    assert!(!shown.to_string().contains("inert"), "{shown}");
    json!([
        shown["metadata"]["labels"][key],
        tenant.stored(SHOP)["metadata"]["labels"][key]
    ])
}

#[test]
fn a_reserved_key_reads_back_and_is_inert_however_it_is_written() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let mut manifest = shop(json!({KEY: "created"}));
    manifest["metadata"]["annotations"] = json!({"linkerd.io/inject": "enabled"});
    let created = admin.post(NAMESPACES, &manifest);
    assert!(created.header("warning").contains("no effect"));
    assert_eq!(
        created.ok()["metadata"]["annotations"],
        manifest["metadata"]["annotations"]
    );
    assert!(tenant.stored(SHOP)["metadata"]["annotations"]["linkerd.io/inject"].is_null());
    assert_eq!(label(&tenant, KEY), json!(["created", null]));

    for (number, verb) in ["replace", "apply", "apply --server-side --force-conflicts"]
        .iter()
        .enumerate()
    {
        let value = format!("v{number}");
        admin
            .kubectl_with_input(
                &format!("{verb} -f -"),
                &shop(json!({KEY: value})).to_string(),
            )
            .ok();
        assert_eq!(label(&tenant, KEY), json!([value, null]), "{verb}");
    }
    let path = format!("/metadata/labels/{KEY}");
    for (kind, patch, value) in [
        (
            "merge",
            json!({"metadata": {"labels": {KEY: "a"}}}),
            json!("a"),
        ),
        (
            "json",
            json!([{"op": "test", "path": path, "value": "a"}, {"op": "remove", "path": path}]),
            Value::Null,
        ),
        (
            "json",
            json!([{"op": "add", "path": path, "value": "b"}]),
            json!("b"),
        ),
        (
            "strategic",
            json!({"metadata": {"labels": {KEY: null}}}),
            Value::Null,
        ),
    ] {
        admin
            .kubectl(&format!("patch namespace shop --type {kind} -p {patch}"))
            .ok();
        assert_eq!(label(&tenant, KEY), json!([value, null]), "{patch}");
    }

    for key in [
        "kubeveil.dev/tenant",
        "kubeveil.dev.inert.kubeveil.dev/tenant",
    ] {
        admin.patch(SHOP, &shop(json!({key: "other"}))).fails(403);
    }
}

#[test]
fn an_apply_makes_and_prunes_an_inert_label() {
    let tenant = Tenant::create();
    for (labels, shown) in [(json!({KEY: "a"}), json!("a")), (json!({}), Value::Null)] {
        tenant
            .admin
            .kubectl_with_input("apply --server-side -f -", &shop(labels).to_string())
            .ok();
        assert_eq!(label(&tenant, KEY), json!([shown, null]));
    }
}

#[test]
fn lists_watches_and_selectors_see_an_inert_label() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let mut watch = admin.watch(&query(
        NAMESPACES,
        &[("watch", "1"), ("labelSelector", KEY)],
    ));
    admin.post(NAMESPACES, &shop(json!({KEY: "a"}))).ok();
    let seen = watch.event()["object"]["metadata"].take();
    assert_eq!(
        json!([seen["name"], seen["labels"][KEY]]),
        json!(["shop", "a"])
    );

    let by_the_operator = json!({"metadata": {"labels": {KEY: "a"}}});
    tenant
        .host
        .patch(
            &tenant.host_path("/api/v1/namespaces/default"),
            &by_the_operator,
        )
        .ok();
    let selected = |selector| {
        names(
            &admin
                .get(&query(NAMESPACES, &[("labelSelector", selector)]))
                .ok(),
        )
    };
    assert_eq!(selected("control-plane in (a, b)"), ["default", "shop"]);
    assert_eq!(
        selected("control-plane,kubernetes.io/metadata.name=shop"),
        ["shop"]
    );
    assert!(!selected("!control-plane").contains(&"shop".into()));

    for command in ["get namespaces", "get namespace shop"] {
        let table = admin.kubectl(&format!("{command} --show-labels")).ok();
        assert!(
            table.contains("control-plane=a") && !table.contains("inert"),
            "{table}"
        );
    }
    let either = "application/vnd.kubernetes.protobuf, application/json";
    let shown = admin
        .request("GET", SHOP)
        .header("accept", either)
        .send()
        .ok();
    assert_eq!(shown["metadata"]["labels"][KEY], "a");

    admin
        .kubectl("create role reader -n shop --verb get --resource namespaces")
        .ok();
    admin
        .kubectl("create rolebinding reader -n shop --role reader --user ann")
        .ok();
    let shown = eventually("the role", || tenant.user("ann", &[]).get(SHOP).result());
    assert_eq!(shown["metadata"]["labels"][KEY], "a");
}

#[test]
fn a_label_of_the_operators_stays_in_force() {
    let tenant = Tenant::create();
    tenant.admin.create_namespace("shop");
    let set = |value: Value| json!({"metadata": {"labels": {KEY: value}}});
    tenant
        .host
        .patch(&tenant.host_path(SHOP), &set("host".into()))
        .ok();
    tenant.admin.patch(SHOP, &set("own".into())).ok();
    assert_eq!(label(&tenant, KEY), json!(["own", "host"]));
    tenant.admin.patch(SHOP, &set(Value::Null)).ok();
    tenant.admin.patch(SHOP, &set(Value::Null)).fails(403);
    assert_eq!(label(&tenant, KEY), json!(["host", "host"]));
}

#[test]
fn a_stricter_pod_security_level_takes_effect_and_a_looser_one_is_refused() {
    let tenant = Tenant::create();
    let admin = &tenant.admin;
    let warn = "pod-security.kubernetes.io/warn";
    let version = "pod-security.kubernetes.io/enforce-version";
    let strict = shop(json!({ENFORCE: "restricted", warn: "restricted", version: "v1.0"}));
    let created = admin.post(NAMESPACES, &strict).ok();
    assert_eq!(created["metadata"]["labels"][ENFORCE], "restricted");
    let both = |level| json!([level, level]);
    assert_eq!(label(&tenant, warn), both("restricted"));
    assert_eq!(label(&tenant, version), json!(["v1.0", null]));

    // Neither a round of repair nor writing the object back loosens it.
    admin.put(SHOP, &created).ok();
    tenant.patch_spec(json!({"namespaceLimit": 9}));
    assert_eq!(label(&tenant, ENFORCE), both("restricted"));
    wait_until("the refusal of a plain pod", || {
        let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        admin
            .post(&format!("{SHOP}/pods?dryRun=All"), &pod)
            .text()
            .contains("violates PodSecurity")
    });

    let ask = |level: Value| admin.patch(SHOP, &json!({"metadata": {"labels": {ENFORCE: level}}}));
    for level in ["privileged", "nonsense"] {
        assert!(ask(level.into()).fails(403).contains("spec.podSecurity"));
    }
    ask(Value::Null).ok();
    assert_eq!(label(&tenant, ENFORCE), both("baseline"));
    admin
        .kubectl_with_input("apply --server-side -f -", &strict.to_string())
        .ok();
    assert_eq!(label(&tenant, ENFORCE), both("restricted"));

    ask("baseline".into()).ok();
    tenant.patch_spec(json!({"podSecurity": "restricted"}));
    assert_eq!(label(&tenant, ENFORCE), both("restricted"));
}
