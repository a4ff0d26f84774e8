//! The host's own work goes on, and what the host does shows truly inside.

use kubeveil_control_plane::Program;
use kubeveil_tests::{Host, Value, eventually, json, names, wait_until};

use crate::support::{Cluster, Json, Object, Pair, Space, collection, full, guarded, host, plain};

fn workload(space: &Space<'_>, resource: &str, replicas: Option<u32>, mut pod: Value) -> Value {
    pod.push("containers", json!({"name": "app", "image": "app:1"}));
    let labels = json!({"app": resource});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let path = format!("/apis/apps/v1/namespaces/{}/{resource}", space.name);
    space
        .cluster
        .admin()
        .post(
            &path,
            &json!({"metadata": {"name": resource}, "spec": spec}),
        )
        .ok()
}

fn pods(space: &Space<'_>, resource: &str) -> Vec<Value> {
    let path = format!(
        "{}?labelSelector=app%3D{resource}",
        collection("pods", &space.name)
    );
    space
        .cluster
        .admin()
        .get(&path)
        .ok()
        .items("items")
        .to_vec()
}

fn bind(pod: &Pair, node: &str) {
    let binding =
        json!({"metadata": {"name": pod.host.get()["metadata"]["name"]}, "target": {"name": node}});
    pod.host
        .client
        .post(&format!("{}/binding", pod.host.path), &binding)
        .ok();
    pod.inner.becomes("spec.nodeName", node);
}

fn new_node(name: &str) -> Object {
    let node = Object::new(host(), "nodes", "", name);
    node.create(json!({"status": {"addresses": [{"type": "Hostname", "address": "localhost"}]}}));
    node
}

#[test]
fn the_host_may_evict_what_a_plain_cluster_would() {
    let space = full().space();
    workload(&space, "deployments", Some(3), json!({}));
    wait_until("three pods", || pods(&space, "deployments").len() == 3);
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in pods(&space, "deployments") {
        let pod = space.pair("pods", pod.text("metadata.name"));
        pod.schedule();
        let copy = pod.host.merge("status", running.clone());
        assert_eq!(
            copy.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict"),
            "true"
        );
    }
    let bare = space.pod("bare", json!({})).host.get();
    assert_eq!(
        bare.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict"),
        ""
    );

    let spec = json!({"selector": {"matchLabels": {"app": "deployments"}}, "maxUnavailable": 1});
    let budget = space.create("poddisruptionbudgets", "web", json!({"spec": spec}));
    budget.host.becomes("status.disruptionsAllowed", 1);
    budget
        .inner
        .patch(json!({"spec": {"maxUnavailable": null, "minAvailable": "30%"}}));
    budget.host.becomes("status.disruptionsAllowed", 2);
}

#[test]
fn a_pod_outlasts_a_taint_that_only_its_copy_tolerates() {
    let node = new_node("node-3");
    let space = full().space();
    let [pod, other] = ["web", "other"].map(|name| space.pod(name, json!({})));
    pod.host.get();
    let mut tolerations = pod.host.get().items("spec.tolerations").to_vec();
    tolerations.push(json!({"key": "spot", "operator": "Exists"}));
    pod.host
        .patch(json!({"spec": {"tolerations": tolerations}}));
    bind(&pod, "node-3");
    bind(&other, "node-3");
    node.patch(json!({"spec": {"taints": [{"key": "spot", "effect": "NoExecute"}]}}));
    Object::new(full().admin(), "nodes", "", "node-3")
        .until(|shown| shown.to_string().contains("spot"));
    other.inner.until(Json::is_terminating);
    pod.inner
        .patch(json!({"metadata": {"labels": {"still": "here"}}}));
    assert!(
        !pod.host
            .becomes("metadata.labels.still", "here")
            .is_terminating()
    );
    assert!(!pod.inner.get().is_terminating());
}

#[test]
fn a_daemon_set_follows_what_pods_show_of_a_node() {
    let _node = new_node("node-4");
    let space = guarded().space();
    let pod = space.pod("web", json!({}));
    bind(&pod, "node-4");
    let statuses = ["app", "injected"].map(
        |name| json!({"name": name, "ready": true, "image": "a", "imageID": "", "restartCount": 0}),
    );
    pod.host.merge("status", json!({"status": {"hostIP": "192.0.2.4", "hostIPs": [{"ip": "192.0.2.4"}], "containerStatuses": statuses}}));
    assert_eq!(
        pod.inner
            .until(|pod| pod.has("status.hostIP"))
            .items("status.containerStatuses")
            .len(),
        1
    );
    let shown = Object::new(guarded().admin(), "nodes", "", "node-4");
    let node = shown.until(|node| node["status"]["addresses"][0]["address"] == "192.0.2.4");
    assert_eq!(
        node.at("status.nodeInfo.kubeletVersion"),
        &host().get("/version").ok()["gitVersion"]
    );

    let selector = json!({"kubernetes.io/arch": node.label("kubernetes.io/arch"), "kubernetes.io/hostname": "node-4"});
    let set = workload(
        &space,
        "daemonsets",
        None,
        json!({"nodeSelector": selector, "tolerations": [{"operator": "Exists"}]}),
    );
    assert_eq!(
        *set.at("spec.template.spec.tolerations"),
        json!([{"key": "gpu", "operator": "Exists"}])
    );
    let made = eventually("its pod", || pods(&space, "daemonsets").pop().ok_or(()));
    let message = "0/4 nodes are available: 1 node(s) had untolerated taint {dedicated: db}, 3 node(s) didn't satisfy plugin(s) [NodeAffinity].";
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    space
        .pair("pods", made.text("metadata.name"))
        .host
        .merge("status", json!({"status": {"conditions": [refused]}}));
    shown.becomes(
        "spec.taints",
        json!([{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]),
    );
    wait_until("the pod to go", || pods(&space, "daemonsets").is_empty());
}

#[test]
fn a_node_port_that_is_taken_is_refused_in_an_update_too() {
    let service = json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let taken = Object::new(host(), "services", "default", "port-holder").create(service.clone());
    let own = plain().space().create("services", "web", service);
    let patch = json!({"spec": {"ports": [{"port": 80, "nodePort": taken["spec"]["ports"][0]["nodePort"]}]}});
    assert!(
        plain()
            .admin()
            .patch(&own.inner.path, &patch)
            .fails(422)
            .contains("already allocated")
    );

    // The host would take this, and the virtual API server does not.
    let before = own
        .host
        .until(|copy| !copy.annotation("vcluster.loft.sh/object-uid").is_empty());
    let invalid =
        json!({"metadata": {"finalizers": ["not valid"]}, "spec": {"selector": {"app": "green"}}});
    plain().admin().patch(&own.inner.path, &invalid).fails(422);
    assert_eq!(
        own.host.get()["metadata"]["resourceVersion"],
        before["metadata"]["resourceVersion"]
    );
}

#[test]
fn services_get_addresses_from_every_range_of_the_hosts() {
    let small = Host::start_with(|host| {
        host.flag(
            Program::ApiServer,
            "--service-cluster-ip-range=10.96.0.0/29",
        )
    });
    let second = json!({"metadata": {"name": "second"}, "spec": {"cidrs": ["10.200.0.0/24"]}});
    small
        .admin
        .post("/apis/networking.k8s.io/v1/servicecidrs", &second)
        .ok();
    let service = json!({"spec": {"ports": [{"port": 80}]}});
    // With the first range full, the cluster's own Service is in the second too.
    for index in 2..=6 {
        let mut filler = service.clone();
        filler.set("spec.clusterIP", format!("10.96.0.{index}"));
        Object::new(
            &small.admin,
            "services",
            "default",
            &format!("filler-{index}"),
        )
        .create(filler);
    }
    let cluster = Cluster::new(&small.admin, "wide", "wide")
        .without_flag("--service-cidr")
        .started();
    let space = cluster.space();
    for index in 0..10 {
        let made = space.create("services", &format!("s{index}"), service.clone());
        assert_eq!(
            made.inner.get().at("spec.clusterIP"),
            made.host.get().at("spec.clusterIP")
        );
    }
    assert_eq!(
        names(
            &cluster
                .admin()
                .get(&collection("services", &space.name))
                .ok()
        )
        .len(),
        10
    );
    Object::new(cluster.admin(), "services", "default", "kubernetes")
        .until(|api| api.text("spec.clusterIP").starts_with("10.200."));
}
