//! Nodes, priorities, disruption budgets and service accounts.

use kubeveil_tests::json;

use crate::support::{Json, NODE, Object, full, host, plain};

#[test]
fn a_node_shows_while_a_pod_uses_it() {
    let node = Object::new(host(), "nodes", "", "node-2");
    node.create(json!({"status": {"addresses": [{"type": "Hostname", "address": "localhost"}]}}));
    for cluster in [plain(), full()] {
        let shown = Object::new(cluster.admin(), "nodes", "", "node-2");
        assert!(!shown.exists());
        let pod = cluster.space().pod("web", json!({"nodeName": "node-2"}));
        shown.get();
        pod.host.get();
        pod.inner.delete_within(0);
        pod.host.until(|copy| copy.is_terminating());
        pod.host.delete_within(0);
        shown.goes();
    }
}

#[test]
fn real_nodes_follow_the_host_without_its_images() {
    full().space().pod("web", json!({})).schedule();
    let [node, mirror] =
        [host(), full().admin()].map(|client| Object::new(client, "nodes", "", NODE));
    node.merge("status", json!({"status": {"capacity": {"cpu": "3"}}}));
    let shown = mirror.becomes("status.capacity.cpu", "3");
    assert!(shown.label("pool") == "a" && !shown.has("status.images"));
    node.patch(json!({"spec": {"unschedulable": true}}));
    mirror.becomes("spec.unschedulable", true);
}

#[test]
fn a_priority_class_is_never_the_hosts_default() {
    let class = full().create(
        "priorityclasses",
        "urgent",
        json!({"value": 5, "globalDefault": true}),
    );
    assert!(!class.host.becomes("value", 5).has("globalDefault"));
    class
        .inner
        .patch(json!({"globalDefault": false, "description": "first"}));
    class.host.becomes("description", "first");
    let spec = full()
        .space()
        .pod("web", json!({"priorityClassName": "urgent"}))
        .host
        .get()["spec"]
        .take();
    assert_eq!(
        (spec.text("priorityClassName"), &spec["priority"]),
        ("vcluster-urgent-x-shared-x-full", &json!(5))
    );
    let system = full()
        .space()
        .pod("web", json!({"priorityClassName": "system-node-critical"}));
    assert_eq!(system.host.get()["spec"]["priority"], 0);
}

#[test]
fn cluster_scoped_copies_go_with_their_originals() {
    let class = full().create("priorityclasses", "brief", json!({"value": 1}));
    assert_eq!(
        class.host.get().label("vcluster.loft.sh/managed-by"),
        "shared-x-full"
    );
    class.delete();
}

#[test]
fn a_budget_covers_only_its_own_namespace() {
    let space = full().space();
    let budget = space.create(
        "poddisruptionbudgets",
        "all",
        json!({"spec": {"selector": {}, "minAvailable": 1}}),
    );
    let own =
        json!({"vcluster.loft.sh/managed-by": "full", "vcluster.loft.sh/namespace": space.name});
    budget.host.becomes("spec.selector.matchLabels", own);
    budget.inner.patch(json!({"spec": {"minAvailable": 2}}));
    budget.host.becomes("spec.minAvailable", 2);
    budget.delete();
}

#[test]
fn a_pod_runs_as_the_copy_of_its_service_account() {
    let space = full().space();
    let account = space.create("serviceaccounts", "app", json!({}));
    account
        .inner
        .patch(json!({"metadata": {"annotations": {"role": "reader"}}}));
    account.host.becomes("metadata.annotations.role", "reader");
    let pod = space.pod("web", json!({"serviceAccountName": "app"}));
    let spec = pod.host.get()["spec"].take();
    assert_eq!(spec.text("serviceAccountName"), space.host_name("app"));
    assert!(!spec.to_string().contains("serviceAccountToken"));
    pod.delete();
    account.delete();
}
