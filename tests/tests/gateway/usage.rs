//! Who uses what: the wide list, the metrics by tenant, a Tenant's labels, and its credentials.

use kubeveil_tests::{Metrics, Tenant, eventually, json, wait_until};

use crate::support::{each, text};

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

#[test]
fn the_wide_list_and_the_metrics_add_up_a_tenants_namespaces() {
    let tenant = Tenant::with_spec(json!({"owner": "a\"b"}));
    let name = &tenant.name;
    let gateway = tenant.gateway();
    tenant
        .host
        .patch(
            &format!("{TENANTS}/{name}"),
            &json!({"metadata": {"labels": {"only": name}}}),
        )
        .ok();
    let requests = json!({"requests": {"cpu": "750m", "memory": "768Mi"}});
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "none", "resources": requests}]}});
    for namespace in ["default", "kube-system"] {
        tenant
            .admin
            .post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod)
            .ok();
    }
    let claim = json!({"metadata": {"name": "a"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}});
    tenant
        .admin
        .post("/api/v1/namespaces/default/persistentvolumeclaims", &claim)
        .ok();

    let metrics = eventually("the metrics", || {
        let metrics = gateway.metrics();
        let value =
            |metric: &str| metrics.value(&format!("kubeveil_tenant_{metric}{{tenant=\"{name}\"}}"));
        let values = [
            "pods",
            "cpu_cores",
            "memory_bytes",
            "storage_bytes",
            "asleep",
        ]
        .map(value);
        let is_counted = values == [2.0, 1.5, 1610612736.0, 3221225472.0, 0.0].map(Some);
        if is_counted && value("last_use_timestamp_seconds").is_some() {
            Ok(metrics)
        } else {
            Err(values)
        }
    });
    assert_eq!(
        metrics.value(&format!(
            r#"kubeveil_tenant_info{{tenant="{name}",owner="a\"b"}}"#
        )),
        Some(1.0)
    );
    let by_tenant = metrics
        .0
        .lines()
        .filter(|line| line.starts_with("kubeveil_tenant_"));
    let unserved = Metrics(Vec::from_iter(by_tenant).join("\n")).unserved_in_monitoring();
    assert!(
        !unserved
            .iter()
            .any(|metric| metric.starts_with("kubeveil_tenant_")),
        "{unserved:?}"
    );

    let table = gateway
        .kubeveil(&format!("tenant list -o wide -l only={name}"))
        .ok();
    let [_header, row] = Vec::from_iter(table.lines())[..] else {
        panic!("{table}")
    };
    let cells = Vec::from_iter(row.split_whitespace());
    assert_eq!(cells[5..10], ["2", "1.5", "1.5Gi", "3Gi", "a\"b"]);
    assert_ne!(cells[10], "<never>");
    assert_eq!(
        gateway
            .kubeveil(&format!("tenant describe {name} -o json"))
            .json()["usage"]["millicores"],
        1500
    );
    gateway
        .kubeveil("tenant list -l a=b=c")
        .fails("cannot list tenants");
}

#[test]
fn chosen_labels_reach_every_namespace_and_only_the_operator_changes_them() {
    let tenant =
        Tenant::with_spec(json!({"namespaceLabels": {"team": "shop", "example.com/cost": "7"}}));
    let shop = "/api/v1/namespaces/shop";
    let made = tenant
        .admin
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "shop", "labels": {"own": "yes"}}}),
        )
        .ok();
    assert_eq!(made["metadata"]["labels"]["team"], "shop");
    tenant
        .admin
        .patch(shop, &json!({"metadata": {"labels": {"team": null}}}))
        .fails(403);
    tenant
        .admin
        .patch(shop, &json!({"metadata": {"labels": {"team": "other"}}}))
        .ok();
    assert_eq!(tenant.stored(shop)["metadata"]["labels"]["team"], "shop");

    tenant.patch_spec(json!({"namespaceLabels": {"team": "web", "example.com/cost": null}}));
    for namespace in [shop, "/api/v1/namespaces/default"] {
        wait_until("the labels to follow", || {
            let labels = &tenant.stored(namespace)["metadata"]["labels"];
            labels["team"] == "web" && labels["example.com/cost"].is_null()
        });
    }
    assert_eq!(tenant.stored(shop)["metadata"]["labels"]["own"], "yes");
    for key in [
        "pod-security.kubernetes.io/enforce",
        "kubeveil.dev/tenant",
        "a,b",
    ] {
        let patch = json!({"spec": {"namespaceLabels": {key: "privileged"}}});
        tenant
            .host
            .patch(&format!("{TENANTS}/{}", tenant.name), &patch)
            .fails(422);
    }
}

#[test]
fn issued_credentials_are_listed_and_revoking_a_stranger_says_so() {
    let tenant = Tenant::create();
    let run = |arguments: &str| {
        tenant
            .gateway()
            .kubeveil(&format!("{arguments} {}", tenant.name))
    };
    let listed = || {
        let list = run("tenant credentials -o json").json();
        Vec::from_iter(
            each(&list["items"])
                .map(|item| format!("{} {}", text(&item["user"]), text(&item["status"]))),
        )
    };
    tenant.user("ann", &["devs"]);
    assert_eq!(run("revoke --user ann").stderr, "");
    assert_eq!(listed(), ["admin Valid", "ann Revoked"]);
    tenant.user("ann", &["devs"]);
    assert_eq!(listed(), ["admin Valid", "ann Valid"]);
    assert!(run("tenant credentials").ok().contains("devs"));

    let misspelt = run("revoke --user anne");
    assert!(
        misspelt.stderr.contains("knows no user \"anne\""),
        "{misspelt:?}"
    );
    misspelt.ok();
}
