//! References whose host name is somebody else's.

use kubeveil_tests::{Value, json};

use crate::{
    storage::claim,
    support::{full, plain},
};

fn of_neighbour() -> Value {
    json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "neighbour"}}})
}

fn slice(service: &str) -> Value {
    json!({"metadata": {"labels": {"kubernetes.io/service-name": service}}, "addressType": "IPv4", "endpoints": []})
}

#[test]
fn a_pod_waits_while_its_target_is_the_hosts_or_another_clusters() {
    let space = plain().space();
    for (name, resource, object, mut volume) in [
        (
            "a",
            "secrets",
            of_neighbour(),
            json!({"secret": {"secretName": "a-v"}}),
        ),
        (
            "b",
            "configmaps",
            json!({}),
            json!({"configMap": {"name": "b-v"}}),
        ),
        (
            "c",
            "persistentvolumeclaims",
            claim(""),
            json!({"persistentVolumeClaim": {"claimName": "c-v"}}),
        ),
        (
            "d",
            "persistentvolumeclaims",
            claim(""),
            json!({"ephemeral": {"volumeClaimTemplate": claim("")}}),
        ),
    ] {
        let foreign = space.pair(resource, &format!("{name}-v")).host;
        foreign.create(object);
        volume["name"] = "v".into();
        let pod = space.pod(name, json!({"volumes": [volume]}));
        space.event(name, "that is not the copy of");
        assert!(!pod.host.exists());
        foreign.delete();
        pod.host.get();
    }
}

#[test]
fn a_pod_is_withdrawn_when_another_cluster_takes_its_targets_name() {
    let space = plain().space();
    let [exposed, supplied] = ["exposed", "supplied"].map(|name| {
        space.pod(
            name,
            json!({"volumes": [{"name": "v", "secret": {"secretName": name}}]}),
        )
    });
    exposed.host.get();
    supplied.host.get();
    space.pair("secrets", "supplied").host.create(json!({}));
    space.pair("secrets", "exposed").host.create(of_neighbour());
    space.event("exposed", "that is not the copy of");
    exposed.host.goes();
    assert!(supplied.host.exists());
}

#[test]
fn every_renamed_reference_is_guarded() {
    let first = full().space_named("g");
    let second = full().space_named("f-x-g");
    let service = json!({"spec": {"ports": [{"port": 80}]}});
    first
        .create("services", "a-x-f", service.clone())
        .host
        .get();
    first
        .create("persistentvolumeclaims", "a-x-f", claim(""))
        .host
        .get();
    first
        .create("serviceaccounts", "a-x-f", json!({}))
        .host
        .get();
    second.create("serviceaccounts", "a", json!({}));

    let ingress = |name| json!({"spec": {"defaultBackend": {"service": {"name": name, "port": {"number": 80}}}}});
    let mut clone = claim("");
    clone["spec"]["dataSource"] = json!({"kind": "PersistentVolumeClaim", "name": "a"});
    let pod = json!({"spec": {"serviceAccountName": "a", "containers": [{"name": "app", "image": "app:1"}]}});
    for (resource, object) in [
        ("endpointslices", slice("a")),
        ("ingresses", ingress("a")),
        ("persistentvolumeclaims", clone),
        ("pods", pod),
    ] {
        let held = second.create(resource, resource, object);
        second.event(resource, "g/a-x-f have the same host name");
        assert!(!held.host.exists());
    }

    let edited = second.create("ingresses", "edited", ingress("b"));
    let before = edited.host.get();
    edited.inner.patch(ingress("a"));
    second.event("edited", "have the same host name");
    assert_eq!(edited.host.get()["spec"], before["spec"]);

    let early = second.create("endpointslices", "early", slice("z"));
    early.host.get();
    first.create("services", "z-x-f", service);
    second.event("early", "have the same host name");
    early.host.goes();
}

#[test]
fn a_secret_waits_while_another_clusters_pod_would_mount_it() {
    let space = plain().space();
    let name = "long-".repeat(12) + "name";
    let mut theirs = of_neighbour();
    let volume =
        json!({"name": "v", "secret": {"secretName": space.host_name(&name), "optional": true}});
    theirs["spec"] =
        json!({"containers": [{"name": "app", "image": "app:1"}], "volumes": [volume]});
    let lurking = space.pair("pods", "lurking").host;
    lurking.create(theirs);
    let secret = space.create(
        "secrets",
        &name,
        json!({"metadata": {"annotations": {"vcluster.loft.sh/force-sync": "true"}}}),
    );
    space.event(&name, "a pod of another virtual cluster");
    assert!(!secret.host.exists());
    lurking.delete();
    secret.host.get();
}
