//! A pod's life, from its creation to its deletion on either side.

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_tests::{Value, json};

use crate::support::{Json, NODE, Object, collection, full, host, plain};

#[test]
fn a_pod_is_copied_bound_updated_and_deleted_with_its_grace_period() {
    let space = plain().space();
    let metadata = json!({"labels": {"app": "web", "old": "yes"}, "annotations": {"note": "kept"}});
    let containers =
        json!([{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "10m"}}}]);
    let pod = space.create(
        "pods",
        "web",
        json!({"metadata": metadata, "spec": {"containers": containers}}),
    );
    let copy = pod.host.get();
    assert_eq!(
        copy.text("metadata.name"),
        format!("web-x-{}-x-plain", space.name)
    );
    assert_eq!(
        (
            copy.label("vcluster.loft.sh/managed-by"),
            copy.annotation("note")
        ),
        ("plain", "kept")
    );
    assert_eq!(
        copy.annotation("vcluster.loft.sh/object-uid"),
        pod.inner.get().text("metadata.uid")
    );
    assert_eq!(copy.items("metadata.ownerReferences")[0]["name"], "plain");
    let dns = Object::new(plain().admin(), "services", "kube-system", "kube-dns").get();
    assert_eq!(
        copy["spec"]["dnsConfig"]["nameservers"][0],
        dns["spec"]["clusterIP"]
    );

    pod.schedule();
    assert_eq!(
        Object::new(plain().admin(), "nodes", "", NODE)
            .get()
            .label("vcluster.loft.sh/fake-node"),
        "true"
    );
    pod.host.merge(
        "status",
        json!({"status": {"phase": "Running", "podIP": "10.244.0.9"}}),
    );
    assert_eq!(
        pod.inner
            .becomes("status.phase", "Running")
            .text("status.podIP"),
        "10.244.0.9"
    );

    pod.host
        .patch(json!({"metadata": {"labels": {"hosts": "own"}}}));
    let spec =
        json!({"containers": [{"name": "app", "image": "app:2"}], "activeDeadlineSeconds": 900});
    pod.inner.merge(
        "",
        json!({"metadata": {"labels": {"old": null}}, "spec": spec}),
    );
    let copy = pod
        .host
        .until(|copy| copy["spec"]["containers"][0]["image"] == "app:2");
    assert_eq!(
        (
            copy.label("old"),
            copy.label("hosts"),
            &copy["spec"]["activeDeadlineSeconds"]
        ),
        ("", "own", &json!(900))
    );

    for name in ["debug-1", "debug-2"] {
        pod.inner.merge(
            "ephemeralcontainers",
            json!({"spec": {"ephemeralContainers": [{"name": name, "image": "debug"}]}}),
        );
    }
    pod.host
        .until(|copy| copy.items("spec.ephemeralContainers").len() == 2);
    pod.inner.merge(
        "resize",
        json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "20m"}}}]}}),
    );
    pod.host
        .until(|copy| copy["spec"]["containers"][0].text("resources.requests.cpu") == "20m");

    pod.inner.delete_within(777);
    pod.host.becomes("metadata.deletionGracePeriodSeconds", 777);
    assert!(
        pod.inner.exists(),
        "the virtual pod must stay while its containers run"
    );
    pod.host.delete_within(0);
    pod.inner.goes();
}

#[test]
fn a_pod_that_the_host_deletes_is_not_made_again() {
    let space = plain().space();
    let evicted = space.pod("evicted", json!({}));
    let vanished = space.pod("vanished", json!({}));
    evicted.schedule();
    evicted.host.delete_within(555);
    evicted
        .inner
        .becomes("metadata.deletionGracePeriodSeconds", 555);
    vanished.schedule();
    for pod in [evicted, vanished] {
        pod.host.delete_within(0);
        pod.inner.goes();
        assert!(!pod.host.exists());
    }
}

#[test]
fn gates_are_lifted_and_their_conditions_reach_the_host() {
    let space = plain().space();
    let gates = json!({"schedulingGates": [{"name": "wait"}], "readinessGates": [{"conditionType": "example.test/open"}]});
    let pod = space.pod("gated", gates);
    pod.host.until(|copy| copy.has("spec.schedulingGates"));
    pod.inner
        .patch(json!({"spec": {"schedulingGates": null, "nodeSelector": {"pool": "a"}}}));
    assert_eq!(
        pod.host
            .becomes("spec.schedulingGates", Value::Null)
            .text("spec.nodeSelector.pool"),
        "a"
    );
    pod.schedule();

    let is_open = |pod: &Value| {
        pod.items("status.conditions")
            .iter()
            .any(|it| it["type"] == "example.test/open" && it["status"] == "True")
    };
    pod.inner.merge(
        "status",
        json!({"status": {"conditions": [{"type": "example.test/open", "status": "True"}]}}),
    );
    pod.host.until(is_open);
    pod.host
        .merge("status", json!({"status": {"phase": "Running"}}));
    assert!(is_open(&pod.inner.becomes("status.phase", "Running")));
}

#[test]
fn tokens_are_virtual_short_lived_renewed_and_end_with_their_pod() {
    let space = plain().space();
    let token = json!({"serviceAccountToken": {"path": "t", "expirationSeconds": 600}});
    let pod = space.pod(
        "app",
        json!({"volumes": [{"name": "short", "projected": {"sources": [token]}}]}),
    );
    let copy = pod.host.get();
    let secret = Object::new(
        host(),
        "secrets",
        "shared",
        copy["spec"]["volumes"][0]["projected"]["sources"][0].text("secret.name"),
    );
    let read = |secret: &Value| {
        String::from_utf8(STANDARD.decode(secret.text("data.token-0")).unwrap()).unwrap()
    };
    let first = read(&secret.get());

    let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD
        .decode(first.split('.').nth(1).unwrap())
        .unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!(
        claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
        600
    );
    let user = plain()
        .admin()
        .with_token(&first)
        .kubectl("auth whoami -o json")
        .json()["status"]["userInfo"]
        .take();
    assert_eq!(
        user.text("username"),
        format!("system:serviceaccount:{}:default", space.name)
    );
    assert_eq!(
        user["extra"]["authentication.kubernetes.io/pod-name"],
        json!(["app"])
    );
    host().with_token(&first).get("/api").fails(401);

    secret.patch(
        json!({"metadata": {"annotations": {"kubeveil.dev/refresh-at": "2000-01-01T00:00:00Z"}}}),
    );
    secret.until(|secret| read(secret) != first);
    pod.delete();
    secret.goes();
}

#[test]
fn the_hosts_container_passes_the_restricted_level() {
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let resources = json!({"limits": {"cpu": "50m", "memory": "32Mi"}});
    let spec = json!({
        "subdomain": "mq",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "app", "image": "app:1", "securityContext": security, "resources": resources}],
    });
    let mut copy = plain().space().pod("mq-0", spec).host.get();
    assert_eq!(
        (
            copy.items("spec.initContainers").len(),
            copy.text("status.qosClass")
        ),
        (1, "Guaranteed")
    );

    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    host()
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "restricted", "labels": labels}}),
        )
        .ok();
    host().wait_for_namespace("restricted");
    copy["metadata"] = json!({"name": "probe"});
    host()
        .post("/api/v1/namespaces/restricted/pods?dryRun=All", &copy)
        .ok();
}

#[test]
fn a_refused_pod_says_why_and_holds_up_no_other() {
    let space = plain().space();
    let refused = space.pod(
        "root",
        json!({"containers": [{"name": "app", "image": "app:1", "securityContext": {"privileged": true}}]}),
    );
    assert_eq!(
        space.event("root", "violates PodSecurity")["type"],
        "Warning"
    );
    space.pod("next", json!({})).host.get();
    assert!(!refused.host.exists());
}

#[test]
fn the_hosts_events_come_back_under_virtual_names() {
    let space = plain().space();
    let pod = space.pod(
        "web",
        json!({"volumes": [{"name": "v", "secret": {"secretName": "login"}}]}),
    );
    let about = json!({"kind": "Pod", "namespace": "shared", "name": space.host_name("web"), "uid": pod.host.get()["metadata"]["uid"]});
    let message = format!(
        "shared/{}: secret \"{}\" not found",
        space.host_name("web"),
        space.host_name("login")
    );
    let event = Object::new(
        host(),
        "events",
        "shared",
        &format!("{}.1", space.host_name("web")),
    );
    event.create(json!({"involvedObject": about, "reason": "FailedMount", "type": "Warning", "count": 1, "message": message}));

    let shown = space.event(
        "web",
        &format!("{}/web: secret \"login\" not found", space.name),
    );
    assert_eq!(
        shown["involvedObject"]["uid"],
        pod.inner.get()["metadata"]["uid"]
    );
    event.patch(json!({"count": 2}));
    Object::new(
        plain().admin(),
        "events",
        &space.name,
        shown.text("metadata.name"),
    )
    .becomes("count", 2);
}

#[test]
fn two_syncers_in_one_namespace_leave_each_other_alone() {
    let [ours, theirs] =
        [plain(), full()].map(|cluster| cluster.space_named("twin").pod("web", json!({})));
    let uid = theirs.host.get()["metadata"]["uid"].take();
    let mut imitation = json!({"metadata": ours.host.get()["metadata"], "spec": {"containers": [{"name": "a", "image": "a"}]}});
    imitation.remove("metadata.resourceVersion");
    let foreign = Object::new(host(), "pods", "shared", "copied-markers");
    foreign.create(imitation);

    ours.delete();
    assert_eq!(theirs.host.get()["metadata"]["uid"], uid);
    assert!(foreign.exists());
    assert_eq!(
        full()
            .admin()
            .get(&collection("pods", "twin"))
            .ok()
            .items("items")
            .len(),
        1
    );
}
