//! Switching kinds on and off while the syncer runs, and while it is down.

use std::{net::TcpListener, time::Duration};

use kubeveil_tests::{Value, eventually, json, wait_until};

use crate::{
    storage::claim,
    support::{Cluster, Json, NODE, Object, host},
};

pub(crate) fn forced() -> Value {
    json!({"metadata": {"annotations": {"vcluster.loft.sh/force-sync": "true"}}})
}

fn service() -> Value {
    json!({"spec": {"ports": [{"port": 80}]}})
}

fn uid(object: &Object) -> Value {
    object.get()["metadata"]["uid"].take()
}

/// Has the host's admission wait for ever on each labelled ConfigMap of one namespace.
fn hang_on_labelled_config_maps(namespace: &str, silent: &TcpListener) -> Object {
    let path = format!(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{namespace}"
    );
    let webhook = Object {
        client: host().clone(),
        path,
    };
    webhook.create(json!({"webhooks": [{
        "name": "silent.example.com",
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": {"hang": "true"}},
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 5,
    }]}));
    let probe = json!({"metadata": {"name": "probe", "labels": {"hang": "true"}}});
    let dry_run = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    wait_until("the webhook to be in force", || {
        host().post(&dry_run, &probe).status == 500
    });
    webhook
}

#[test]
fn a_failing_module_blocks_no_other_and_its_queue_goes_with_it() {
    const QUEUE: &str = r#"kubeveil_module_queue_length{module="configmaps"}"#;
    const ERRORS: &str = r#"kubeveil_reconcile_errors_total{module="configmaps"}"#;
    let cluster = Cluster::new(host(), "stuck", "stuck")
        .with_config("")
        .started();
    let space = cluster.space();
    let early = space.create("configmaps", "early", forced());
    early.host.get();

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = hang_on_labelled_config_maps("stuck", &silent);
    let mut hanging = forced();
    hanging.set("metadata.labels.hang", "true");
    let stuck: Vec<_> = (0..40)
        .map(|n| space.create("configmaps", &format!("c{n}"), hanging.clone()))
        .collect();
    cluster.module_is("configmaps", "running", "silent.example.com");
    wait_until("the queue to fill", || cluster.metric(QUEUE) >= 20);
    space.create("secrets", "meanwhile", forced()).host.get();

    cluster.configure("sync: {configmaps: false}");
    cluster.module_is("configmaps", "off", "");
    assert!(!early.host.exists(), "off comes after the cleanup");
    assert_eq!(
        (
            cluster.metric(QUEUE),
            cluster.metric(r#"kubeveil_module_up{module="configmaps"}"#)
        ),
        (0, 0)
    );

    // Work that had stayed queued would now succeed.
    let errors = cluster.metric(ERRORS);
    webhook.delete();
    drop(silent);
    let late = space.create("configmaps", "late", forced());
    space.pod("afterwards", json!({})).host.get();
    std::thread::sleep(Duration::from_secs(6));
    assert!(stuck.iter().chain([&late]).all(|pair| !pair.host.exists()));
    assert_eq!(cluster.metric(ERRORS), errors);

    cluster.configure("");
    stuck
        .iter()
        .chain([&early, &late])
        .for_each(|pair| drop(pair.host.get()));
    wait_until("the queue to empty", || cluster.metric(QUEUE) == 0);
}

#[test]
fn neither_missing_rights_nor_a_bad_file_stop_anything() {
    let cluster = Cluster::new(host(), "partly", "partly")
        .with_fixed_rights()
        .with_config("allow: {ingressHosts: ['*']}\nsync: {ingresses: true, persistentvolumes: true, priorityclasses: true}")
        .started();
    cluster.module_is("ingresses", "failing", "cannot list the host's ingresses");
    cluster.module_is("persistentvolumes", "failing", "forbidden");
    for dependent in [
        "events",
        "persistentvolumeclaims",
        "fake-persistentvolumes",
        "secrets",
    ] {
        cluster.module_is(dependent, "running", "");
    }
    let space = cluster.space();
    space.pod("web", json!({})).host.get();

    cluster.configure("sync:\n  secrets: false\n  ingress: true");
    wait_until("the gauge to fall", || {
        cluster.metric("kubeveil_config_valid") == 0
    });
    space.create("secrets", "still", forced()).host.get();
    let complaints: Vec<_> = cluster
        .log()
        .lines()
        .filter(|line| line.contains("last good"))
        .map(String::from)
        .collect();
    assert!(
        matches!(&complaints[..], [line] if line.contains("line 5") && line.contains("unknown kind")),
        "{complaints:?}"
    );

    host()
        .kubectl("-n partly create role more --verb=* --resource=ingresses")
        .ok();
    host()
        .kubectl("-n partly create rolebinding more --role=more --serviceaccount=partly:partly")
        .ok();
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = space.create(
        "ingresses",
        "web",
        json!({"spec": {"defaultBackend": backend}}),
    );
    ingress.host.get();

    // Its cleanup waits for the rights to come back.
    host().kubectl("-n partly delete rolebinding more").ok();
    let may_list = "auth can-i -n partly list ingresses --as system:serviceaccount:partly:partly";
    wait_until("the rights to go", || {
        host().kubectl(may_list).code == Some(1)
    });
    cluster.configure("");
    cluster.module_is("ingresses", "stopping", "to clean up");
    assert_eq!(cluster.metric("kubeveil_config_valid"), 1);
    host()
        .kubectl("-n partly create rolebinding more --role=more --serviceaccount=partly:partly")
        .ok();
    ingress.host.goes();
}

#[test]
fn pods_and_claims_outlast_their_switch_unless_the_file_says_otherwise() {
    const OFF: &str = "sync: {pods: false, persistentvolumeclaims: false, services: false}\n";
    let mut cluster = Cluster::new(host(), "keeping", "keeping")
        .with_config("")
        .started();
    let space = cluster.space();
    let secret = space.create("secrets", "key", json!({}));
    let data = space.create("persistentvolumeclaims", "data", claim("none"));
    let pod = space.pod(
        "web",
        json!({"volumes": [{"name": "key", "secret": {"secretName": "key"}}]}),
    );
    let web = space.create("services", "web", service());
    let unused = space.create("configmaps", "unused", forced());
    pod.schedule();
    let namespace = space.name.clone();
    let node = Object::new(cluster.admin(), "nodes", "", NODE);
    let kept = || [&pod.host, &data.host, &secret.host, &node].map(uid);
    let before = kept();
    let ip = web.host.get()["spec"]["clusterIP"].take();
    unused.host.get();

    cluster.configure(OFF);
    ["pods", "persistentvolumeclaims", "services"]
        .iter()
        .for_each(|kind| cluster.module_is(kind, "off", ""));
    assert!(!web.host.exists());
    let services = format!("/api/v1/namespaces/{namespace}/services?dryRun=All");
    let mut unhooked = service();
    unhooked.set("metadata.name", "unhooked");
    eventually("the webhook to go", || {
        cluster.admin().post(&services, &unhooked).result()
    });
    assert_eq!(kept(), before);

    // What is switched off while it is down is cleaned up too, and what was kept stays.
    cluster.kill();
    cluster.configure(&OFF.replace('}', ", configmaps: false}"));
    cluster.start();
    unused.host.goes();
    cluster.module_is("configmaps", "off", "");
    assert_eq!(kept(), before);

    cluster.configure("");
    web.host.becomes("spec.clusterIP", ip);
    pod.inner.patch(json!({"metadata": {"labels": {"a": "b"}}}));
    pod.host.becomes("metadata.labels.a", "b");
    assert_eq!(kept(), before);
    let fresh = cluster.space().create("services", "fresh", service());
    fresh.host.becomes(
        "spec.clusterIP",
        fresh.inner.get()["spec"]["clusterIP"].take(),
    );

    let tokens = format!("token-{}-x-keeping", pod.inner.get().text("metadata.uid"));
    let tokens = Object::new(host(), "secrets", "keeping", &tokens);
    tokens.get();
    cluster.configure(&format!("{OFF}deleteWhenOff: [pods]"));
    pod.host.until(|copy| copy.is_terminating());
    pod.host.delete_within(0);
    cluster.module_is("pods", "off", "");
    secret.host.goes();
    assert!(!tokens.exists() && !data.host.get().is_terminating());
}

#[test]
fn pods_that_are_switched_on_later_need_a_safe_host_too() {
    let cluster = Cluster::new(host(), "later", "later").with_config("sync: {pods: false}");
    let namespace = Object::new(host(), "namespaces", "", "later");
    let enforce = |level| {
        namespace
            .patch(json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}))
    };
    enforce("privileged");
    let cluster = cluster.started();
    let pod = cluster.space().pod("web", json!({}));
    cluster.configure("");
    cluster.module_is("pods", "failing", "would admit a privileged pod");
    assert!(!pod.host.exists());
    enforce("baseline");
    pod.host.get();
}
