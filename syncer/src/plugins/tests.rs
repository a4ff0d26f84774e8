//! Tests of how plugins register, and how their hooks are called.

use futures_util::poll;
use kubeveil_controller::Json;
use kubeveil_plugin::{
    HookType::CreatePhysical,
    protocol::{self, Registration},
};
use kubeveil_program::ModuleState;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{remote::Remote, *};
use crate::{
    names::markers,
    resources::{PODS, SECRETS},
};

fn plugins(embedded: Vec<Hook>) -> Plugins {
    Plugins::new(embedded, watch::channel(true).1, Ops::default())
}

fn pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
        "name": "a", "namespace": "host", "uid": "1", "resourceVersion": "2",
        "labels": {markers::MANAGED_BY: "vc", markers::NAMESPACE: "shop"},
        "annotations": {markers::OBJECT_NAME: "a"},
    }})
}

async fn through(edit: fn(&mut Value)) -> Result<Value, String> {
    let hook = Hook::new(
        "v1",
        "Pod",
        [CreatePhysical],
        move |_, mut pod| async move {
            edit(&mut pod);
            Ok(pod)
        },
    );
    plugins(vec![hook])
        .mutate(CreatePhysical, &PODS, pod())
        .await
        .map_err(|error| error.to_string())
}

fn states(plugins: &Plugins) -> Vec<ModuleState> {
    plugins.states().iter().map(|plugin| plugin.state).collect()
}

#[tokio::test]
async fn no_hook_can_make_an_object_another() {
    type Edit = fn(&mut Value);
    let edits: [(Edit, &str); 12] = [
        (|pod| pod["kind"] = "Secret".into(), "it changed kind"),
        (
            |pod| pod["apiVersion"] = "v2".into(),
            "it changed apiVersion",
        ),
        (
            |pod| pod.set("metadata.name", "b"),
            "it changed metadata.name",
        ),
        (
            |pod| pod.set("metadata.namespace", "kube-system"),
            "it changed metadata.namespace",
        ),
        (
            |pod| pod.set("metadata.uid", "3"),
            "it changed metadata.uid",
        ),
        (
            |pod| drop(pod.remove("metadata.resourceVersion")),
            "it changed metadata.resourceVersion",
        ),
        (
            |pod| drop(pod.remove("metadata.labels")),
            "it changed vcluster.loft.sh/managed-by",
        ),
        (
            |pod| pod["metadata"]["labels"][markers::NAMESPACE] = "x".into(),
            "it changed vcluster.loft.sh/namespace",
        ),
        (
            |pod| drop(pod.remove("metadata.annotations")),
            "it changed vcluster.loft.sh/object-name",
        ),
        (
            |pod| pod.set("metadata.labels", "text"),
            "metadata.labels is no map of strings",
        ),
        (
            |pod| *pod = json!([1]),
            "its answer is no Kubernetes object",
        ),
        (|_| panic!("a bug"), "the hook panicked"),
    ];

    for (edit, why) in edits {
        let error = through(edit).await.unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(through(|pod| drop(pod.remove("kind"))).await, Ok(pod()));
    assert_eq!(
        through(|pod| pod.set("spec.priority", 1)).await.unwrap()["spec"]["priority"],
        1
    );
}

#[tokio::test]
async fn nothing_passes_while_a_plugin_is_awaited() {
    let plugins = plugins(Vec::new());
    plugins.configure([("a".into(), true), ("b".into(), false)]);
    assert_eq!(states(&plugins), [ModuleState::Starting, ModuleState::Off]);
    assert!(
        plugins
            .mutate(CreatePhysical, &SECRETS, pod())
            .await
            .unwrap_err()
            .is_waiting()
    );

    let mut start = std::pin::pin!(plugins.await_all(Duration::from_secs(60)));
    assert!(poll!(&mut start).is_pending());
    plugins.configure([]);
    start.await.unwrap();
    plugins.mutate(CreatePhysical, &PODS, pod()).await.unwrap();
}

#[tokio::test]
async fn switching_a_hung_plugin_off_ends_the_calls_to_it() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hook = protocol::Hook {
        api_version: "v1".into(),
        kind: "Pod".into(),
        types: vec!["CreatePhysical".into()],
    };

    let address = silent.local_addr().unwrap().to_string();
    let remote = Remote::new(Registration {
        version: "v1".into(),
        name: "a".into(),
        address,
        hooks: vec![hook],
    });
    let plugins = plugins(Vec::new());
    plugins.configure([("a".into(), true)]);
    plugins.change(|registry| registry.register(remote.unwrap()));

    let pods = PODS;
    let mut call = std::pin::pin!(plugins.mutate(CreatePhysical, &pods, pod()));
    assert!(poll!(&mut call).is_pending());
    plugins.configure([("a".into(), false)]);
    assert_eq!(call.await.unwrap(), pod());

    plugins.configure([("a".into(), true)]);
    assert_eq!(states(&plugins), [ModuleState::Running]);
    let (outcome, ()) = tokio::join!(plugins.mutate(CreatePhysical, &pods, pod()), async {
        drop(silent.accept().await);
    });
    assert_eq!(
        plugins.states()[0].last_error,
        Some(outcome.unwrap_err().to_string())
    );
    assert_eq!(states(&plugins), [ModuleState::Failing]);
}

#[test]
fn a_plugin_cannot_forge_or_flood_the_log() {
    assert_eq!(excerpt("a\nb\u{1b}"), "a b ");
    assert_eq!(excerpt(&"é".repeat(1000)), "é".repeat(500) + "…");
}
