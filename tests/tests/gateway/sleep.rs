//! A tenant's pods go and come back. The tests read at the host, since a person's read would wake it.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use kubeveil_tests::{Gateway, Host, Tenant, Value, Webhook, eventually, json, wait_until};

use crate::support::{each, text};

const PODS: &str = "/api/v1/namespaces/default/pods";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const APPS: &str = "/apis/apps/v1/namespaces/default";

fn pod(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    })
}

fn workload(name: &str) -> Value {
    let selector = json!({"matchLabels": {"app": name}});
    json!({"metadata": {"name": name}, "spec": {"selector": selector, "template": pod(name)}})
}

fn job(name: &str, suspend: bool) -> Value {
    let mut template = pod(name);
    template["spec"]["restartPolicy"] = "Never".into();
    json!({"metadata": {"name": name}, "spec": {"suspend": suspend, "backoffLimit": 0, "template": template}})
}

/// Waits until the tenant has pods of just these apps, and returns them by app.
#[track_caller]
fn await_pods(tenant: &Tenant, apps: &[&str]) -> BTreeMap<String, Value> {
    eventually(&format!("the pods {apps:?}"), || {
        let list = tenant.stored(PODS);
        let by_app = each(&list["items"]).map(|pod| {
            (
                text(&pod["metadata"]["labels"]["app"]).to_owned(),
                pod.clone(),
            )
        });
        let pods = BTreeMap::from_iter(by_app);
        if pods.keys().eq(apps) {
            Ok(pods)
        } else {
            Err(Vec::from_iter(pods.into_keys()))
        }
    })
}

fn status(tenant: &Tenant) -> Value {
    let path = format!("/apis/kubeveil.dev/v1alpha1/tenants/{}", tenant.name);
    tenant.host.get(&path).ok()["status"].take()
}

#[track_caller]
fn await_phase(tenant: &Tenant, phase: &str) -> Value {
    eventually(&format!("the phase {phase:?}"), || {
        let status = status(tenant);
        if text(&status["sleep"]["phase"]) == phase {
            Ok(status)
        } else {
            Err(status)
        }
    })
}

fn command(tenant: &Tenant, verb: &str) -> kubeveil_tests::Output {
    tenant
        .gateway()
        .kubeveil(&format!("tenant {verb} {}", tenant.name))
}

#[test]
fn pods_go_and_stay_away_until_a_person_comes_and_then_all_is_as_it_was() {
    let tenant = Tenant::with_spec(json!({
        "sleep": {"ignoredUsers": ["argo"]},
        "access": [{"role": "admin", "users": ["argo"], "serviceAccounts": [{"namespace": "default", "name": "operator"}]}],
    }));
    let admin = &tenant.admin;
    let operator = tenant.service_account("default", "operator");
    admin
        .post(&format!("{APPS}/deployments"), &workload("web"))
        .ok();
    admin
        .post(&format!("{APPS}/statefulsets"), &workload("db"))
        .ok();
    admin.post(JOBS, &job("batch", false)).ok();
    admin.post(JOBS, &job("paused", true)).ok();
    admin.post(PODS, &pod("bare")).ok();
    admin.post(PODS, &pod("done")).ok();
    let finished = json!({"status": {"phase": "Succeeded"}});
    tenant
        .host
        .patch(&tenant.host_path(&format!("{PODS}/done/status")), &finished)
        .ok();
    let owner = admin
        .post(
            "/api/v1/namespaces/default/configmaps",
            &json!({"metadata": {"name": "owner"}}),
        )
        .ok();
    let mut operated = pod("operated");
    operated["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"], "controller": true},
    ]);
    admin.post(PODS, &operated).ok();
    let all = ["bare", "batch", "db", "done", "operated", "web"];
    let before = await_pods(&tenant, &all);

    assert!(command(&tenant, "sleep").ok().contains("is asleep"));
    await_pods(&tenant, &["done"]);
    for program in [&operator, &tenant.user("argo", &[])] {
        assert!(
            program
                .post(PODS, &pod("more"))
                .fails(403)
                .contains("asleep")
        );
        let resumed = program.patch(
            &format!("{JOBS}/batch"),
            &json!({"spec": {"suspend": false}}),
        );
        assert!(resumed.fails(403).contains("asleep"));
        program
            .patch(
                &format!("{APPS}/deployments/web/scale"),
                &json!({"spec": {"replicas": 2}}),
            )
            .ok();
    }
    drop(admin.watch(&format!("{PODS}?watch=1")));
    await_pods(&tenant, &["done"]);
    assert_eq!(status(&tenant)["sleep"]["phase"], "Asleep");
    assert!(command(&tenant, "describe").ok().contains("Asleep"));

    // The very request that wakes it finds the bare pod.
    admin.get(&format!("{PODS}/bare")).ok();
    await_phase(&tenant, "");
    let after = await_pods(&tenant, &all);
    for app in ["bare", "operated"] {
        assert_eq!(after[app]["spec"], before[app]["spec"]);
        let [was, is] = [&before, &after].map(|pods| &pods[app]["metadata"]);
        assert_eq!(is["ownerReferences"], was["ownerReferences"]);
        assert_ne!(is["uid"], was["uid"]);
    }
    for (name, is_suspended) in [("batch", false), ("paused", true)] {
        let job = admin.get(&format!("{JOBS}/{name}")).ok();
        assert_eq!(job["spec"]["suspend"], is_suspended);
        assert!(
            job["status"]["failed"].is_null()
                && !job["metadata"]["annotations"]
                    .to_string()
                    .contains("kubeveil"),
            "{job}"
        );
    }
    assert!(
        admin.get(&format!("{APPS}/statefulsets/db")).ok()["metadata"]["annotations"].is_null()
    );
}

#[test]
fn idleness_and_a_schedule_put_it_to_sleep_and_a_refused_pod_is_kept() {
    let tenant = Tenant::create();
    tenant.admin.post(PODS, &pod("bare")).ok();
    tenant.patch_spec(json!({"sleep": {"afterIdle": "1s"}}));
    assert_eq!(await_phase(&tenant, "Asleep")["sleep"]["cause"], "Idle");
    await_pods(&tenant, &[]);

    tenant.patch_spec(json!({"podSecurity": "restricted"}));
    tenant.patch_spec(json!({"sleep": null}));
    wait_until("the refusal", || {
        text(&status(&tenant)["sleep"]["message"]).contains("PodSecurity")
    });
    tenant.patch_spec(json!({"podSecurity": "baseline"}));
    await_phase(&tenant, "");
    await_pods(&tenant, &["bare"]);

    let hour = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        / 3600;
    let hours = |from: u64, until: u64| {
        let [from, until] = [from, until].map(|offset| format!("{:02}:00", (hour + offset) % 24));
        json!([{"from": from, "until": until}])
    };
    tenant.patch_spec(
        json!({"sleep": {"schedule": hours(0, 2), "grace": "1s", "timeZone": "Mars/Base"}}),
    );
    assert!(
        status(&tenant)["conditions"]
            .to_string()
            .contains("UnknownTimeZone")
    );
    tenant.patch_spec(json!({"sleep": {"timeZone": "Etc/UTC"}}));
    assert_eq!(await_phase(&tenant, "Asleep")["sleep"]["cause"], "Schedule");
    tenant.patch_spec(json!({"sleep": {"schedule": hours(3, 4)}}));
    await_phase(&tenant, "");
    await_pods(&tenant, &["bare"]);
}

#[test]
fn a_kill_in_either_direction_loses_nothing_and_its_webhooks_wake_first() {
    let host = Host::start();
    let gateway = Gateway::builder(&host).init().with_own_role().start();
    let tenant = Tenant::on(&gateway, json!({}));
    let admin = &tenant.admin;
    let webhook = Webhook::start(|_| Some(json!({"allowed": true})));
    admin
        .post(&format!("{APPS}/deployments"), &workload("hook"))
        .ok();
    admin
        .post(&format!("{APPS}/deployments"), &workload("web"))
        .ok();
    let mut held = pod("held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    admin.post(PODS, &held).ok();
    await_pods(&tenant, &["held", "hook", "web"]);
    let ports = json!([{"port": 443, "targetPort": webhook.port()}]);
    let service = json!({"metadata": {"name": Webhook::SERVICE}, "spec": {"selector": {"app": "hook"}, "ports": ports}});
    admin
        .post("/api/v1/namespaces/default/services", &service)
        .ok();
    let hook = |name: &str, policy: &str| {
        json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": policy,
            "clientConfig": webhook.by_service(),
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]}],
        })
    };
    let hooks = [
        hook("lax.example.com", "Ignore"),
        hook("strict.example.com", "Fail"),
    ];
    let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    admin
        .post(
            configurations,
            &json!({"metadata": {"name": "own"}, "webhooks": hooks}),
        )
        .ok();
    wait_until("the webhook to count", || {
        admin
            .post(&format!("{PODS}?dryRun=All"), &pod("trial"))
            .status
            == 500
    });

    // The finalizer keeps it from falling asleep, and so the kill comes in the middle. The
    // command's outcome is open, since every 20 seconds the host ends a deleted pod that has no node.
    drop(command(&tenant, "sleep --timeout 1s"));
    wait_until("the deletion", || {
        !await_pods(&tenant, &["held"])["held"]["metadata"]["deletionTimestamp"].is_null()
    });
    gateway.kill();
    let released = json!({"metadata": {"finalizers": null}});
    tenant
        .host
        .patch(&tenant.host_path(&format!("{PODS}/held")), &released)
        .ok();
    gateway.restart();
    command(&tenant, "sleep").ok();
    await_pods(&tenant, &[]);

    // Its own pod gets past the webhook, and the others wait for it.
    command(&tenant, "wake --timeout 1s").fails(&tenant.name);
    let pods = await_pods(&tenant, &["held", "hook"]);
    await_phase(&tenant, "Waking");
    gateway.restart();
    let ready = json!({"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}});
    let path = format!("{PODS}/{}/status", text(&pods["hook"]["metadata"]["name"]));
    tenant.host.patch(&tenant.host_path(&path), &ready).ok();
    assert!(command(&tenant, "wake").ok().contains("is awake"));
    await_pods(&tenant, &["held", "hook", "web"]);
    assert!(
        webhook
            .requests()
            .iter()
            .any(|request| request["object"]["metadata"]["labels"]["app"] == "web")
    );
    let records = host
        .admin
        .get("/apis/apps/v1/namespaces/kubeveil-system/controllerrevisions")
        .ok();
    assert_eq!(records["items"], json!([]));
}
