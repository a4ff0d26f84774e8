//! A tenant whose webhook matches everything.

use kubeveil_tests::{Client, Gateway, Host, Tenant, Value, Webhook, json, names, wait_until};

use super::{
    MUTATING, VALIDATING, allow, await_call, change, configuration, deny, hook, with_loopback,
};
use crate::support::text;

const PODS: &str = "/api/v1/namespaces/default/pods";

fn match_everything(tenant: &Tenant, webhook: &Webhook, stages: &[&str]) {
    let hooks = [hook(
        "all",
        webhook,
        &["*/*"],
        json!({"timeoutSeconds": 30}),
    )];
    for stage in stages {
        tenant.admin.post(stage, &configuration("all", &hooks)).ok();
    }
    await_call(tenant, webhook, &json!({"name": "trial"}));
}

fn deploy(client: &Client, name: &str) {
    client
        .kubectl(&format!("create deployment {name} --image none -n default"))
        .ok();
}

fn pod_of(client: &Client, name: &str) -> Option<Value> {
    client
        .get(&format!("{PODS}?labelSelector=app%3D{name}"))
        .ok()["items"]
        .get(0)
        .cloned()
}

/// On a host of its own, since a fault here stops every other test.
#[test]
fn one_that_hangs_or_denies_holds_up_no_neighbour_no_drain_and_not_its_own_end() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let tenant = Tenant::on(&gateway, with_loopback());
    let neighbour = Tenant::on(&gateway, json!({}));
    let host = &tenant.host;
    for name in ["first", "second"] {
        tenant
            .admin
            .kubectl(&format!("run {name} --image none -n default"))
            .ok();
    }
    // More than the host's controllers have workers.
    let deployments = Vec::from_iter((0..12).map(|n| format!("own{n}")));
    for name in &deployments {
        tenant
            .admin
            .kubectl(&format!(
                "create deployment {name} --image none -n default --replicas 0"
            ))
            .ok();
    }
    let webhook = Webhook::start(|_| allow());
    match_everything(&tenant, &webhook, &[MUTATING, VALIDATING]);

    for (round, pod, verdict) in [("hangs", "first", None), ("denies", "second", deny("no"))] {
        webhook.answer_with(move |_| verdict.clone());
        let before = webhook.requests().len();
        let scale = format!(
            "scale deployment --all -n {} --replicas {}",
            tenant.host_namespace("default"),
            pod.len()
        );
        host.kubectl(&scale).ok();
        if round == "hangs" {
            wait_until("the controllers' calls", || {
                webhook.requests().len() > before
            });
        }

        deploy(&neighbour.admin, round);
        wait_until("the neighbour's pod", || {
            pod_of(&neighbour.admin, round).is_some()
        });
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        host.post(
            &tenant.host_path(&format!("{PODS}/{pod}/eviction")),
            &eviction,
        )
        .ok();
        host.create_namespace(round);
        host.kubectl(&format!(
            "create clusterrole {round} --verb get --resource pods"
        ))
        .ok();
    }

    for request in webhook.requests() {
        let seen = request.to_string();
        assert!(
            !seen.contains(&neighbour.name) && !seen.contains(&tenant.name),
            "{seen}"
        );
        assert!(
            ["trial", "own"]
                .iter()
                .any(|own| request["object"]["metadata"].to_string().contains(own)),
            "{seen}"
        );
    }

    let own_namespace = format!("/api/v1/namespaces/{}", tenant.host_namespace("default"));
    gateway
        .kubeveil(&format!("tenant delete {}", tenant.name))
        .ok();
    wait_until("its namespace to go", || {
        host.get(&own_namespace).status == 404
    });
    wait_until("its webhooks to go", || {
        [MUTATING, VALIDATING]
            .iter()
            .flat_map(|stage| names(&host.get(stage).ok()))
            .all(|name| !name.contains(&tenant.name))
    });
}

#[test]
fn what_it_writes_into_a_controllers_pod_is_judged_like_the_tenants_own() {
    let tenant = Tenant::with_spec(with_loopback());
    let webhook = Webhook::start(|request| {
        if request["resource"]["resource"] != "pods" || request["operation"] != "CREATE" {
            return allow();
        }
        let (path, value) = match text(&request["object"]["metadata"]["labels"]["app"]) {
            "network" => ("/spec/hostNetwork", json!(true)),
            "node" => ("/spec/nodeName", json!("master")),
            "taints" => ("/spec/tolerations", json!([{"operator": "Exists"}])),
            "priority" => ("/spec/priority", json!(2_000_000_000)),
            "elsewhere" => ("/metadata/namespace", json!("kube-system")),
            _ => ("/spec/hostname", json!("injected")),
        };
        change(json!([{"op": "add", "path": path, "value": value}]))
    });
    match_everything(&tenant, &webhook, &[MUTATING]);

    deploy(&tenant.admin, "harmless");
    wait_until("the pod", || pod_of(&tenant.admin, "harmless").is_some());
    assert_eq!(
        pod_of(&tenant.admin, "harmless").unwrap()["spec"]["hostname"],
        "injected"
    );

    let mut gains = Vec::new();
    for name in ["network", "node", "taints", "priority", "elsewhere"] {
        deploy(&tenant.admin, name);
        wait_until(&format!("the verdict on {name}"), || {
            let pod = pod_of(&tenant.admin, name);
            let is_refused = || {
                let sets = format!(
                    "/apis/apps/v1/namespaces/default/replicasets?labelSelector=app%3D{name}"
                );
                tenant.admin.get(&sets).text().contains("FailedCreate")
            };
            gains.extend(pod.as_ref().map(|_| name));
            pod.is_some() || is_refused()
        });
    }
    assert_eq!(gains, [""; 0]);
}

#[test]
fn a_controller_waits_for_only_a_few_of_its_match_conditions() {
    let tenant = Tenant::with_spec(with_loopback());
    let webhook = Webhook::start(|_| allow());
    let never = json!({"matchConditions": [{"name": "a", "expression": "object.metadata.?namespace.orValue('') != 'default'"}]});
    let mut hooks =
        Vec::from_iter((0..5).map(|n| hook(&format!("h{n}"), &webhook, &["pods"], never.clone())));
    let nested =
        json!({"matchConditions": [{"name": "a", "expression": "[1].all(a, [2].all(b, a == b))"}]});
    hooks[0] = hook("nested", &webhook, &["pods"], nested);
    hooks.push(hook("probe", &webhook, &["configmaps"], json!({})));
    tenant
        .admin
        .post(VALIDATING, &configuration("one", &hooks))
        .ok();
    await_call(&tenant, &webhook, &json!({"name": "trial"}));
    let calls = || {
        webhook
            .requests()
            .iter()
            .filter(|request| request["resource"]["resource"] == "pods")
            .count()
    };

    tenant.admin.kubectl("run own --image none -n default").ok();
    assert_eq!(calls(), 0);
    deploy(&tenant.admin, "made");
    wait_until("the pod", || pod_of(&tenant.admin, "made").is_some());
    assert_eq!(calls(), 3);
}
