//! The starting allowance gives way to a tenant's own NetworkPolicies.

use kubeveil_tests::{Tenant, Value, eventually, json, wait_until};

use super::evaluator::{End, STARTER, connects};
use super::{NETWORK_POLICIES, within};
use crate::support::{each, text};

const OUTSIDE: End = End::Address("198.51.100.1");

fn apply(tenant: &Tenant, name: &str, spec: &Value) {
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": name}, "spec": spec,
    });
    eventually(name, || {
        let applied = tenant
            .admin
            .kubectl_with_input("apply -f -", &policy.to_string());
        applied.result()
    });
}

fn deny(directions: &[&str]) -> Value {
    json!({"podSelector": {}, "policyTypes": directions})
}

fn starter_path() -> String {
    format!("{}/{STARTER}", within("default", NETWORK_POLICIES))
}

fn parts(tenant: &Tenant) -> usize {
    let policies = tenant.admin.get(&within("default", NETWORK_POLICIES)).ok();
    each(&policies["items"])
        .filter(|policy| text(&policy["metadata"]["name"]).starts_with("kubeveil-starter-"))
        .count()
}

#[test]
fn a_default_deny_denies_in_its_own_direction_until_it_is_deleted() {
    let tenant = Tenant::create();
    let [own, other] = ["default", "kube-system"].map(|name| tenant.host_namespace(name));
    let (own, other) = (End::PodIn(&own), End::PodIn(&other));
    let reach = || {
        [(other, own), (own, other), (own, OUTSIDE)]
            .map(|(from, to)| connects(&tenant.host, from, to, 80))
    };
    let at_first = tenant.admin.get(&starter_path()).ok()["spec"].take();

    for (directions, expected) in [
        (&["Ingress"][..], [false, true, true]),
        (&["Egress"], [true, false, false]),
        (&["Ingress", "Egress"], [false; 3]),
    ] {
        apply(&tenant, "deny", &deny(directions));
        wait_until(&directions.join(" and "), || reach() == expected);
    }
    assert!(connects(&tenant.host, own, End::DnsIn("kube-system"), 53));
    assert!(connects(&tenant.host, End::GatewayIn("default"), own, 9443));

    tenant.admin.kubectl("delete networkpolicy deny").ok();
    wait_until("the allowance", || reach() == [true; 3]);
    assert_eq!(tenant.admin.get(&starter_path()).ok()["spec"], at_first);
    assert_eq!(parts(&tenant), 0);
}

#[test]
fn a_charts_policies_decide_for_its_pods_and_for_no_others() {
    let tenant = Tenant::create();
    let labels = |instance, name| json!({"instance": instance, "name": name});
    let [database, cache, server, bystander] = [
        ("db", "sql"),
        ("cd", "cache"),
        ("cd", "server"),
        ("db", "backup"),
    ]
    .map(|(instance, name)| labels(instance, name));
    let selector = |labels| json!({"matchLabels": labels});
    // A database's chart opens one port and all egress. A suite's has each part name its callers.
    let open = json!({
        "podSelector": selector(&database), "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"ports": [{"port": 5432}]}], "egress": [{}],
    });
    apply(&tenant, "database", &open);
    let callers = json!({"podSelector": selector(&cache), "ingress": [
        {"from": [{"podSelector": selector(&server)}], "ports": [{"port": 6379}]},
        {"from": [{"namespaceSelector": {}}], "ports": [{"port": 9090}]},
    ]});
    apply(&tenant, "cache", &callers);
    // An upgrade sends the open rule again.
    apply(&tenant, "database", &open);

    let namespace = tenant.host_namespace("default");
    let theirs = Tenant::create().host_namespace("default");
    let [database, cache, server, bystander] =
        [&database, &cache, &server, &bystander].map(|labels| End::Labelled(&namespace, labels));
    let private = End::Address("10.5.0.1");
    let wrong = || {
        let cases = [
            (bystander, database, 5432, true),
            (bystander, database, 80, false),
            (database, bystander, 80, true),
            (database, OUTSIDE, 443, true),
            (database, private, 443, false),
            (database, End::PodIn(&theirs), 80, false),
            (End::PodIn(&theirs), database, 5432, false),
            (server, cache, 6379, true),
            (bystander, cache, 6379, false),
            (bystander, cache, 9090, true),
            (cache, OUTSIDE, 443, true),
            (bystander, server, 80, true),
            (bystander, OUTSIDE, 443, true),
            (bystander, private, 443, false),
        ];
        cases
            .into_iter()
            .find(|&(from, to, port, expected)| connects(&tenant.host, from, to, port) != expected)
    };
    eventually("the policies", || wrong().map_or(Ok(()), Err));

    for (allow, is_open) in [
        (json!({"egressCIDRs": ["10.5.0.0/16"]}), true),
        (Value::Null, false),
    ] {
        tenant.patch_spec(json!({"allow": allow}));
        for pod in [database, cache, server, bystander] {
            assert_eq!(
                connects(&tenant.host, pod, private, 443),
                is_open,
                "{pod:?}"
            );
        }
    }

    tenant.admin.kubectl("delete networkpolicy cache").ok();
    wait_until("the allowance", || {
        connects(&tenant.host, bystander, cache, 6379)
    });
    assert_ne!(parts(&tenant), 0);
    tenant.admin.delete(&starter_path()).ok();
    wait_until("the parts to go with the starter", || parts(&tenant) == 0);
    tenant.patch_spec(json!({"namespaceLimit": 9}));
    tenant.admin.get(&starter_path()).fails(404);
}

#[test]
fn an_edited_starter_is_left_alone() {
    for edit in [
        json!({"spec": {"egress": null}}),
        json!({"spec": {"podSelector": {"matchLabels": {"tier": "web"}}}}),
        json!({"metadata": {"annotations": {"kubeveil.dev/starter": "own"}}}),
    ] {
        let tenant = Tenant::create();
        let edited = tenant.admin.patch(&starter_path(), &edit).ok()["spec"].take();
        apply(&tenant, "deny", &deny(&["Ingress"]));
        // A full round of repair.
        tenant.patch_spec(json!({"namespaceLimit": 9}));
        assert_eq!(tenant.admin.get(&starter_path()).ok()["spec"], edited);
        assert_eq!(parts(&tenant), 0);
    }
}

#[test]
fn a_starter_without_a_note_gives_way_even_past_a_full_quota() {
    let tenant = Tenant::create();
    let unnoted = json!({"metadata": {"annotations": {"kubeveil.dev/starter": null}}});
    tenant.admin.patch(&starter_path(), &unnoted).ok();
    let key = "count/networkpolicies.networking.k8s.io";
    tenant
        .admin
        .kubectl(&format!("create quota own --hard {key}=3"))
        .ok();
    wait_until("the count", || {
        let quota = tenant
            .admin
            .get("/api/v1/namespaces/default/resourcequotas/own")
            .ok();
        quota["status"]["used"][key] == "2"
    });

    let web = json!({"tier": "web"});
    apply(
        &tenant,
        "web",
        &json!({"podSelector": {"matchLabels": web}, "policyTypes": ["Ingress"]}),
    );
    let namespace = tenant.host_namespace("default");
    let (web, other) = (End::Labelled(&namespace, &web), End::PodIn(&namespace));
    wait_until("the web pods alone to be closed", || {
        !connects(&tenant.host, other, web, 80) && connects(&tenant.host, web, other, 80)
    });
}
