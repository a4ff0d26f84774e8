//! What hooks can and cannot do, shown with a plugin that shares no code with the syncer.

use std::sync::LazyLock;

use kubeveil_tests::{Client, Process, Value, eventually, json};

use super::{Socket, expecting, lines, reply};
use crate::support::{Cluster, Json, NODE, Object, Pair, Space};

const POD_HOOKS: &str = "Pod:CreatePhysical,UpdatePhysical,DeletePhysical,GetPhysical,\
    UpdateVirtual,DeleteVirtual,GetVirtual";

struct Hooked {
    cluster: Cluster,
    plugin: Process,
    older: Process,
    _socket: Socket,
}

fn hooked() -> &'static Hooked {
    static HOOKED: LazyLock<Hooked> = LazyLock::new(|| {
        let (cluster, socket) = expecting("hooked", "python,older");
        let plugin = Process::spawn(&socket.python(
            "python",
            &[POD_HOOKS, "Node:CreateVirtual", "Service:CreatePhysical"],
        ));
        let older = Process::spawn(&socket.python("older", &["--older"]));
        Hooked {
            cluster: cluster.started(),
            plugin,
            older,
            _socket: socket,
        }
    });
    &HOOKED
}

/// A pod with an order for the plugin.
fn pod(space: &Space, name: &str, order: &str) -> Pair {
    let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
    space.create(
        "pods",
        name,
        json!({"metadata": {"annotations": {"do": order}}, "spec": spec}),
    )
}

fn calls(hook_type: &str, name: &str) -> Vec<Value> {
    let is_wanted = |line: &Value| line["type"] == hook_type && line["name"] == name;
    lines(&hooked().plugin)
        .into_iter()
        .filter(is_wanted)
        .collect()
}

fn order(pair: &Pair, order: &str) {
    pair.inner
        .patch(json!({"metadata": {"annotations": {"do": order}}}));
    pair.host.becomes("metadata.annotations.do", order);
}

#[test]
fn a_hook_runs_on_create_and_on_update_and_comes_to_rest() {
    let space = hooked().cluster.space();
    let pair = pod(&space, "web", "");
    assert_eq!(pair.host.get().label("CreatePhysical"), "python");
    let name = space.host_name("web");
    assert_eq!(
        calls("CreatePhysical", &name)[0],
        json!({"type": "CreatePhysical", "apiVersion": "v1", "kind": "Pod", "name": name})
    );

    // The tenant's value would replace the hook's, on every pass.
    pair.inner
        .patch(json!({"metadata": {"labels": {"UpdatePhysical": "tenant", "tier": "1"}}}));
    let copy = pair.host.becomes("metadata.labels.tier", "1");
    assert_eq!(
        [copy.label("CreatePhysical"), copy.label("UpdatePhysical")],
        ["python"; 2]
    );

    pod(&space, "later", "").host.get();
    assert_eq!(
        pair.host.get()["metadata"]["resourceVersion"],
        copy["metadata"]["resourceVersion"]
    );
    assert!(calls("UpdatePhysical", &name).len() < 10);
    assert_eq!(
        pair.inner.get()["metadata"]["labels"],
        json!({"UpdatePhysical": "tenant", "tier": "1"})
    );
}

#[test]
fn a_service_that_is_made_on_the_host_first_is_hooked_too() {
    let pair = hooked().cluster.space().create(
        "services",
        "web",
        json!({"spec": {"ports": [{"port": 80}]}}),
    );
    assert_eq!(pair.host.get().label("CreatePhysical"), "python");
}

#[test]
fn hooks_change_what_is_written_to_the_virtual_cluster() {
    let cluster = &hooked().cluster;
    let pair = pod(&cluster.space(), "web", "");
    pair.schedule();
    Object::new(cluster.admin(), "nodes", "", NODE)
        .becomes("metadata.labels.CreateVirtual", "python");
    pair.host
        .merge("status", json!({"status": {"phase": "Running"}}));
    assert_eq!(
        pair.inner.becomes("status.phase", "Running")["status"]["reason"],
        "UpdateVirtual"
    );
}

#[test]
fn hooks_change_what_the_syncer_reads() {
    let space = hooked().cluster.space();
    pod(&space, "shown", "show a label")
        .host
        .becomes("metadata.labels.seen", "true");

    let pair = pod(&space, "hidden", "hide the message");
    pair.schedule();
    pair.host.merge(
        "status",
        json!({"status": {"phase": "Running", "message": "of the host"}}),
    );
    assert!(
        !pair
            .inner
            .becomes("status.phase", "Running")
            .has("status.message")
    );
}

#[test]
fn a_hook_can_keep_a_host_object() {
    let space = hooked().cluster.space();
    let pair = pod(&space, "kept", "refuse DeletePhysical");
    pair.host.get();
    pair.inner.delete();
    pair.inner.goes();
    eventually("a second try", || {
        calls("DeletePhysical", &space.host_name("kept"))
            .get(1)
            .cloned()
            .ok_or(())
    });
    assert!(!pair.host.get().is_terminating());

    pair.host
        .patch(json!({"metadata": {"annotations": {"do": null}}}));
    pair.host.goes();
}

#[test]
fn a_hook_can_keep_a_virtual_object() {
    let space = hooked().cluster.space();
    let pair = pod(&space, "kept-inside", "");
    pair.schedule();
    order(&pair, "refuse DeleteVirtual");
    pair.host.delete_within(0);
    space.event(
        "kept-inside",
        "the plugin python failed in its DeleteVirtual hook for Pod: not on my watch",
    );
    assert!(!pair.inner.get().is_terminating());

    pair.inner
        .patch(json!({"metadata": {"annotations": {"do": null}}}));
    pair.inner.goes();
}

#[test]
fn a_bad_answer_holds_that_object_alone_and_tells_the_tenant() {
    let cluster = &hooked().cluster;
    let space = cluster.space();
    let renamed = format!(
        "it changed metadata.name from {:?} to \"hijacked\"",
        space.host_name("p0")
    );
    let cases = [
        ("rename", &*renamed),
        ("babble", "its answer is not JSON"),
        ("refuse CreatePhysical", "not on my watch"),
    ];
    for (index, (order, why)) in cases.into_iter().enumerate() {
        let name = format!("p{index}");
        let pair = pod(&space, &name, order);
        space.event(
            &name,
            &format!("the plugin python failed in its CreatePhysical hook for Pod: {why}"),
        );
        assert!(!pair.host.exists());
    }
    assert!(!Object::new(&cluster.host, "pods", &cluster.namespace, "hijacked").exists());
    pod(&space, "good", "").host.get();
}

#[test]
fn both_calls_give_a_context_that_works() {
    let Hooked {
        cluster,
        plugin,
        older,
        ..
    } = hooked();
    let space = cluster.space();
    for context in [reply(plugin, "context"), reply(older, "context")] {
        let kubectl = |field: &str, arguments: &str| {
            let file = kubeveil_tests::folder("context").join("kubeconfig");
            std::fs::write(&file, context.text(field)).unwrap();
            cluster
                .host
                .kubectl(&format!("--kubeconfig {} {arguments}", file.display()))
                .ok()
        };
        for field in ["1", "3"] {
            kubectl(field, &format!("get namespace {}", space.name));
        }
        assert_eq!(
            Client::from_kubeconfig(context.text("3")).server(),
            cluster.admin().server()
        );
        assert!(kubectl("2", "auth whoami").contains("system:serviceaccount:hooked:hooked"));
        assert_eq!(
            [context.text("4"), context.text("5")],
            ["hooked", "default"]
        );
        assert_eq!(
            serde_json::from_str::<Value>(context.text("6")).unwrap()["name"],
            "hooked"
        );
    }
    let leader = reply(plugin, "leader");
    assert!(leader["1"] == "1" && leader.has("2"), "{leader}");
    assert_eq!(leader, reply(older, "leader"));
}
