//! `kubeveil-syncer cleanup`.

use kubeveil_tests::{Output, json, run, tools};

use crate::{
    custom_resources::certificates::{certificate, issue, with_certificates},
    modules::forced,
    storage::claim,
    support::{Cluster, Object, host},
};

pub(crate) fn cleanup(cluster: &Cluster, flags: &[&str]) -> Output {
    let mut command = tools::under_test("kubeveil-syncer");
    command
        .args([
            "cleanup",
            "--name",
            &cluster.name,
            "--target-namespace",
            &cluster.namespace,
        ])
        .args(flags);
    run(command.arg("--kubeconfig").arg(cluster.login.kubeconfig()))
}

/// All in the namespace but its Events, which expire by themselves.
fn contents(namespace: &str) -> String {
    let kinds =
        "pods,services,endpoints,endpointslices,secrets,configmaps,persistentvolumeclaims,leases";
    host()
        .kubectl(&format!("-n {namespace} get {kinds} -o name"))
        .ok()
}

#[test]
fn it_asks_first_names_what_holds_it_up_and_can_be_run_again() {
    let cluster = Cluster::new(host(), "tidy", "tidy")
        .without_flag("--service-cidr")
        .flag("--sync=priorityclasses");
    host().wait_for_namespace("tidy");
    let theirs = json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "tidy"}}});
    Object::new(host(), "secrets", "tidy", "theirs").create(theirs);
    let before = contents("tidy");
    let mut cluster = cluster.started();
    let space = cluster.space();
    let class = cluster.create("priorityclasses", "high", json!({"value": 5}));
    let held = space.create("configmaps", "held", forced());
    let others = [
        space.pod("web", json!({})),
        space.create(
            "services",
            "web",
            json!({"spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}}),
        ),
        space.create("persistentvolumeclaims", "data", claim("none")),
    ];
    others
        .iter()
        .chain([&class, &held])
        .for_each(|pair| drop(pair.host.get()));
    cluster.kill();
    held.host
        .patch(json!({"metadata": {"finalizers": ["example.com/hold"]}}));

    let listed = cleanup(&cluster, &[]).fails("--yes");
    for part in [
        "PersistentVolumeClaim tidy/data-x-",
        "PriorityClass vcluster-high-x-tidy-x-tidy",
        "Service tidy/tidy",
    ] {
        assert!(listed.contains(part), "{listed}");
    }
    assert!(class.host.exists());
    cleanup(&cluster, &["--yes", "--timeout=3s"]).fails("example.com/hold");
    held.host.patch(json!({"metadata": {"finalizers": null}}));
    cleanup(&cluster, &["--yes"]).ok();
    assert!(!class.host.exists());
    // The host's own controllers remove the endpoints of a Service.
    kubeveil_tests::eventually("the namespace as it was", || {
        let now = contents("tidy");
        if now == before { Ok(()) } else { Err(now) }
    });
    assert!(cleanup(&cluster, &[]).stderr.contains("has nothing of"));
}

#[test]
fn it_finds_custom_resources_with_only_the_syncers_rights() {
    let mut cluster = with_certificates("leaving");
    let space = cluster.space();
    let web = certificate(&space, "web", "tls");
    let tls = space.pair("secrets", "tls");
    issue(&web.host);
    tls.inner.get();
    cluster.kill();
    cleanup(&cluster, &["--yes"]).ok();
    assert!(!web.host.exists());
    assert_eq!(
        host()
            .kubectl("-n leaving get pods,services,secrets -o name")
            .ok(),
        ""
    );
}

#[test]
fn a_service_that_only_has_the_name_stays() {
    let cluster = Cluster::new(host(), "namesake", "namesake").with_fixed_rights();
    let service = Object::new(host(), "services", "namesake", "namesake");
    service.create(json!({"spec": {"ports": [{"port": 443}]}}));
    assert!(
        cleanup(&cluster, &["--yes"])
            .stderr
            .contains("has nothing of")
    );
    assert!(service.exists());
}
