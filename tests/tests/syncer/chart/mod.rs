//! The syncer's chart, as far as it can be tested with no kubelet.

mod policies;
mod rights;
mod values;

use kubeveil_control_plane::{ControlPlane, Finder, KubernetesVersion, Program};
use kubeveil_tests::{
    Client, Container, Host, Release, eventually, folder, json, run, tools, wait_until,
};

pub(crate) use self::rights::grant;
use crate::{
    credentials::command,
    support::{Cluster, Json, Object, host},
};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

/// The admin in the Secret `vc-NAME`, at `url`.
pub(crate) fn admin_of(host: &Client, name: &str, namespace: &str, url: &str) -> Client {
    let read = format!(
        "kubectl -n {namespace} get secret vc-{name} -o jsonpath='{{.data.config}}' | base64 -d"
    );
    Client::from_kubeconfig(&host.bash(&read).ok()).at(url)
}

fn install(host: &Client, name: &str) -> Release {
    let release = Release::new(host, "kubeveil-syncer", name, name);
    let provider = json!({"issuer": "https://127.0.0.1:1", "audiences": ["kubeveil"]});
    release.apply(&json!({
        "sync": {"toHost": {"ingresses": {"enabled": true}}},
        "config": {"oidc": [provider], "limits": {"connection": {"maxBodyBytes": 4_000_000}}},
        "auditLog": true,
    }));
    release
}

#[test]
fn its_arguments_and_rights_bring_up_a_virtual_cluster_in_a_new_namespace() {
    let release = install(host(), "charted");
    let mut syncer = release.start("syncer");
    let admin = admin_of_ready(host(), "charted", &mut syncer);
    let namespace = Object::new(host(), "namespaces", "", "charted");
    assert_eq!(namespace.get().label(ENFORCE), "baseline");

    // A tenant's pod that wears every label of the control plane's is still not behind its Service.
    let labels = release.pods()[0]["metadata"]["labels"].clone();
    let spec = json!({"containers": [{"name": "app", "image": "app"}]});
    admin.wait_for_namespace("default");
    Object::new(&admin, "pods", "default", "twin")
        .create(json!({"metadata": {"labels": labels}, "spec": spec}));
    let twin = Object::new(host(), "pods", "charted", "twin-x-default-x-charted");
    let copy = twin.get();
    let service = Object::new(host(), "services", "charted", "charted").get();
    assert!(
        service
            .entries("spec.selector")
            .any(|(key, value)| copy.label(key) != value)
    );

    for change in [
        json!({"labels": {ENFORCE: "privileged"}}),
        json!({"labels": {ENFORCE: null}}),
        json!({"labels": {"pod-security.kubernetes.io/enforce-version": "v1.0"}}),
        json!({"annotations": {"a": "b"}}),
    ] {
        let refusal = syncer
            .account
            .patch(&namespace.path, &json!({"metadata": change}))
            .fails(403);
        assert!(refusal.contains("can only raise"), "{refusal}");
    }

    drop(syncer);
    release.uninstall();
    assert_eq!(
        Object::new(host(), "services", "charted", "charted").get()["metadata"],
        service["metadata"]
    );
    assert!(!twin.get().has("metadata.deletionTimestamp"));
}

#[test]
fn the_rights_that_are_always_there_suffice_with_every_kind_off() {
    let kinds = "-pods,-services,-endpoints,-configmaps,-secrets,-persistentvolumeclaims,-events";
    let cluster = Cluster::new(host(), "bare", "bare").flag(&format!("--sync={kinds}"));
    // The chart makes this, so the syncer has no right to.
    Object::new(host(), "services", "bare", "bare")
        .create(json!({"spec": {"ports": [{"port": 443}]}}));
    let cluster = cluster.started();
    command(&cluster, "revoke --user kubernetes-admin").ok();
    wait_until("the revocation", || {
        cluster.admin().get("/version").status == 401
    });
}

/// Such a host has no ServiceCIDR to read.
#[test]
fn it_finds_the_service_range_of_an_older_host() {
    let binaries = Finder::new()
        .version(KubernetesVersion::new(1, 31))
        .find_blocking()
        .unwrap();
    let older = Host::start_with(|_| {
        ControlPlane::builder(binaries, folder("older")).flag(
            Program::ApiServer,
            "--service-cluster-ip-range=10.96.128.0/20",
        )
    });
    let mut syncer = install(&older.admin, "older").start("syncer");
    let admin = admin_of_ready(&older.admin, "older", &mut syncer);
    let range = eventually("the range", || {
        admin.kubectl("get servicecidr kubernetes -o yaml").result()
    });
    assert!(range.contains("- 10.96.128.0/20"), "{range}");
}

#[test]
fn its_pod_passes_the_restricted_level_with_plugins_and_replicas() {
    let labels = json!({ENFORCE: "restricted"});
    host()
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "strict", "labels": labels}}),
        )
        .ok();
    let release = Release::new(host(), "kubeveil-syncer", "strict", "strict");
    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get"]});
    release.apply(&json!({
        "replicas": 2,
        "etcd": {"servers": ["https://a:2379", "https://b:2379"], "tlsSecret": "etcd", "prefix": "/strict"},
        "plugins": {"one": {"image": "one", "rules": [rule]}, "two": {"image": "two", "env": [{"name": "A", "value": "1"}]}},
        "podSecurity": "restricted",
        "tls": {"servingSecret": "public", "caSecret": "ca"},
        "syncer": {"extraArgs": ["--tls-lifetime=1d"]},
        "service": {"type": "LoadBalancer", "annotations": {"a": "true"}},
        "nodeSelector": {"pool": "system"},
    }));
    wait_until("two pods", || release.pods().len() == 2);

    let pod = release.pods().remove(0);
    let [syncer, one, two] = pod.items("spec.containers") else {
        panic!("{pod}")
    };
    assert!(
        syncer.items("args").contains(&"--plugins=one,two".into()),
        "{syncer}"
    );
    let servers =
        json!({"name": "KUBEVEIL_ETCD_SERVERS", "value": "https://a:2379,https://b:2379"});
    assert!(syncer.items("env").contains(&servers), "{syncer}");
    // The program takes all of that, and gets as far as the first file that a kubelet would have
    // mounted.
    let mut program = tools::under_test("kubeveil-syncer");
    program.args(
        syncer
            .items("args")
            .iter()
            .map(|argument| argument.as_str().unwrap()),
    );
    program.envs(
        syncer
            .items("env")
            .iter()
            .map(|variable| (variable.text("name"), variable.text("value"))),
    );
    run(program.env("KUBEVEIL_DATA_DIR", folder("data")))
        .fails("cannot read /etc/kubeveil/etcd/ca.crt");
    for folder in ["etcd", "serving", "ca"].map(|name| format!("/etc/kubeveil/{name}")) {
        assert!(
            syncer
                .items("volumeMounts")
                .iter()
                .any(|mount| mount["mountPath"] == folder),
            "{folder}"
        );
    }
    assert_eq!(
        two["env"][0],
        json!({"name": "VCLUSTER_PLUGIN_NAME", "value": "two"})
    );
    assert_ne!(one["env"][1]["value"], two["env"][1]["value"]);
    let role = host()
        .get("/apis/rbac.authorization.k8s.io/v1/namespaces/strict/roles/strict")
        .ok();
    assert!(role.items("rules").contains(&rule));
}

pub(crate) fn admin_of_ready(host: &Client, name: &str, syncer: &mut Container) -> Client {
    let url = syncer.ready();
    admin_of(host, name, name, &url)
}
