//! A syncer inside this process, with a hook of its own.

use std::fs;

use kubeveil_control_plane::Port;
use kubeveil_syncer::{Hook, HookType, Syncer};
use kubeveil_tests::{Client, Process, block_on, json};

use super::{BILLED_TO, expecting};
use crate::support::{Json, Object};

#[test]
fn an_embedded_hook_runs_before_the_plugins_which_notice_when_the_syncer_is_dropped() {
    let (cluster, socket) = expecting("in-process", "");
    let plugin = Process::spawn(&socket.example("label-pods", "labels"));
    let hook = Hook::new(
        "v1",
        "Pod",
        [HookType::CreatePhysical],
        async |_, mut pod| {
            pod["metadata"]["labels"][BILLED_TO] = "nobody".into();
            pod["metadata"]["labels"]["embedded"] = "true".into();
            Ok(pod)
        },
    );
    let ops = Port::reserve().unwrap();
    let builder = Syncer::builder(&cluster.name, &cluster.namespace, &cluster.data)
        .kubeconfig(cluster.host.kubeconfig())
        .listen(([127, 0, 0, 1], cluster.port.number()).into())
        .ops_listen(([127, 0, 0, 1], ops.number()).into())
        .flag("plugins", "labels")
        .flag("plugin-listen-address", socket.address())
        .hook(hook);
    let syncer = block_on(builder.start()).unwrap();
    let admin = Client::from_kubeconfig(&fs::read_to_string(syncer.kubeconfig()).unwrap());
    let runtime = block_on(async { tokio::runtime::Handle::current() });
    let running = runtime.spawn(syncer.run(std::future::pending()));

    admin.create_namespace("shop");
    Object::new(&admin, "pods", "shop", "web")
        .create(json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}}));
    let copy = Object::new(
        &cluster.host,
        "pods",
        &cluster.namespace,
        &cluster.names().namespaced("shop", "web"),
    )
    .get();
    assert_eq!(
        [copy.label("embedded"), copy.label(BILLED_TO)],
        ["true", "team-a"]
    );

    running.abort();
    plugin.wait_for_output("the syncer has stopped or restarted");
}
