//! ConfigMaps and Secrets.

use kubeveil_tests::json;

use crate::support::{Json, plain};

#[test]
fn data_is_on_the_host_only_while_it_is_needed() {
    let space = plain().space();
    let unused = space.create("secrets", "unused", json!({"stringData": {"a": "1"}}));
    let long = format!("{}.example.com", "b".repeat(51));
    let config = space.create("configmaps", &long, json!({"data": {"a": "1", "b": "1"}}));
    let secret = space.create("secrets", "login", json!({"data": {"a": "MQ=="}}));
    let container =
        json!({"name": "app", "image": "app:1", "envFrom": [{"secretRef": {"name": "login"}}]});
    let pod = space.pod(
        "web",
        json!({"containers": [container], "volumes": [{"name": "v", "configMap": {"name": long}}]}),
    );

    let spec = pod.host.get()["spec"].take();
    assert_eq!(
        spec["volumes"][0]["configMap"]["name"],
        config.host.get()["metadata"]["name"]
    );
    assert_eq!(
        spec["containers"][0]["envFrom"][0]["secretRef"]["name"],
        secret.host.get()["metadata"]["name"]
    );
    config.inner.patch(json!({"data": {"a": "2", "b": null}}));
    config.host.becomes("data", json!({"a": "2"}));
    secret.host.patch(json!({"data": {"a": "Mg=="}}));
    secret.host.becomes("data.a", "MQ==");
    secret.host.delete();
    secret.host.get();
    assert!(!unused.host.exists());

    let sharer = space.pod(
        "sharer",
        json!({"volumes": [{"name": "v", "configMap": {"name": long}}]}),
    );
    sharer.host.get();
    pod.delete();
    secret.host.goes();
    assert!(config.host.exists());
    sharer.delete();
    config.host.goes();
}

#[test]
fn a_forced_token_secret_becomes_opaque() {
    let annotations = json!({"vcluster.loft.sh/force-sync": "true", "kubernetes.io/service-account.name": "default"});
    let object = json!({"metadata": {"annotations": annotations}, "type": "kubernetes.io/service-account-token"});
    let secret = plain().space().create("secrets", "token", object);
    assert_eq!(
        secret.host.until(|copy| copy.has("data.token"))["type"],
        "Opaque"
    );
    secret.delete();
}

#[test]
fn colliding_names_neither_overwrite_nor_expose() {
    let first = plain().space_named("c");
    let second = plain().space_named("b-x-c");
    let forced = |value| json!({"metadata": {"annotations": {"vcluster.loft.sh/force-sync": "true"}}, "data": {"a": value}});
    let mounting = |name| json!({"volumes": [{"name": "v", "secret": {"secretName": name}}]});

    let secret = first.create("secrets", "a-x-b", forced("MQ=="));
    secret.host.get();
    let later = second.create("secrets", "a", forced("Mg=="));
    second.event(
        "a",
        "Secret b-x-c/a and Secret c/a-x-b have the same host name",
    );
    let reader = second.pod("reader", mounting("a"));
    second.event("reader", "have the same host name");
    later.inner.delete();
    assert!(!reader.host.exists());

    // The other order: the pod is there first.
    second.pod("early", mounting("z")).host.get();
    let exposed = first.create("secrets", "z-x-b", forced("MQ=="));
    first.event("z-x-b", "that Pod b-x-c/early refers to");
    assert!(!exposed.host.exists());
    assert_eq!(secret.host.get().text("data.a"), "MQ==");
}
