//! Replicas on an external etcd.

use kubeveil_control_plane::{EtcdAccess, LoneEtcd, Port, Program};
use kubeveil_tests::{Process, eventually, folder, json, run, tools, wait_until};

use crate::{
    cleanup::cleanup,
    support::{Cluster, Json, Object, host},
};

/// A real etcd that asks for client certificates.
pub(crate) struct ExternalEtcd {
    _server: LoneEtcd,
    _dead_member: Port,
    pub(crate) flags: [String; 4],
}

impl ExternalEtcd {
    pub(crate) fn start() -> Self {
        let data = folder("etcd");
        let dead = Port::reserve().unwrap();
        let server =
            LoneEtcd::start(tools::binaries().path(Program::Etcd).unwrap(), &data).unwrap();
        let access = EtcdAccess::in_folder(&data).unwrap();
        let log = data.join("logs/etcd.log");
        wait_until("etcd to serve", || {
            std::fs::read_to_string(&log)
                .unwrap()
                .contains("serving client traffic")
        });
        let flags = [
            format!(
                "--etcd-servers=https://127.0.0.1:{},{}",
                dead.number(),
                access.servers[0]
            ),
            format!("--etcd-ca-file={}", access.ca_file.display()),
            format!("--etcd-cert-file={}", access.cert_file.display()),
            format!("--etcd-key-file={}", access.key_file.display()),
        ];
        Self {
            _server: server,
            _dead_member: dead,
            flags,
        }
    }

    /// Another process for the same virtual cluster, with an empty data folder.
    pub(crate) fn replica_of(&self, cluster: &Cluster) -> Cluster {
        let replica = Cluster::new(host(), &cluster.name, &cluster.namespace);
        self.flags
            .iter()
            .fold(replica, |replica, flag| replica.flag(flag))
    }
}

fn leads(replica: &Cluster) -> bool {
    replica.metric("kubeveil_leader ") == 1
}

/// The host's copy is there before the Service is, so the webhook has made it.
fn admits_a_service(replica: &Cluster, name: &str) {
    let service = json!({"spec": {"ports": [{"port": 80}]}});
    let made = Object::new(replica.admin(), "services", "default", name).create(service);
    let copy = Object::new(
        host(),
        "services",
        "pair",
        &format!("{name}-x-default-x-pair"),
    );
    assert_eq!(
        host().get(&copy.path).ok().text("spec.clusterIP"),
        made.text("spec.clusterIP")
    );
}

#[test]
fn all_replicas_serve_and_one_syncs() {
    let etcd = ExternalEtcd::start();
    let cluster = Cluster::new(host(), "pair", "pair");
    let mut replicas = [(); 2].map(|()| etcd.replica_of(&cluster));
    let processes = replicas
        .each_ref()
        .map(|replica| Process::spawn(&replica.command()));
    replicas
        .iter_mut()
        .zip(processes)
        .for_each(|(replica, process)| replica.await_ready(process));
    replicas.sort_by_key(leads);
    let [mut second, mut first] = replicas;
    assert!(leads(&first) && !leads(&second));
    assert!(!second.data.join("etcd").exists());
    first
        .admin()
        .at(second.admin().server())
        .get("/api/v1/namespaces")
        .ok();
    admits_a_service(&second, "early");
    let pod = second.space_named("shop").pod("web", json!({}));
    pod.schedule();
    let uid = pod.host.get()["metadata"]["uid"].take();
    assert!(!second.ops("/modules").unwrap().contains("pods"));

    first.kill();
    admits_a_service(&second, "leaderless");
    wait_until("a takeover", || leads(&second));
    pod.inner
        .patch(json!({"metadata": {"labels": {"after": "crash"}}}));
    assert_eq!(
        pod.host.becomes("metadata.labels.after", "crash")["metadata"]["uid"],
        uid
    );

    first.data = folder("emptied");
    first.start();
    assert!(!leads(&first));
    let lease = "/apis/coordination.k8s.io/v1/namespaces/pair/leases/pair-leader";
    let holder = || {
        host()
            .get(lease)
            .ok()
            .text("spec.holderIdentity")
            .to_owned()
    };
    let earlier = holder();
    let mut process = second.take_process();
    process.signal("TERM");
    assert!(process.wait().success());
    assert_ne!(holder(), earlier);
    let patch = json!({"metadata": {"labels": {"after": "resigning"}}});
    eventually("a write", || {
        first.admin().patch(&pod.inner.path, &patch).result()
    });
    assert_eq!(
        pod.host.becomes("metadata.labels.after", "resigning")["metadata"]["uid"],
        uid
    );

    second.data = folder("emptied");
    let older = second.version(33);
    run(&older.command()).fails("/kubeveil/pair/pair was written by Kubernetes");
    let mut second = older.without_flag("--kubernetes-version");
    second.data = folder("emptied");
    second.name = "other".into();
    run(second.command().arg("--etcd-prefix=/kubeveil/pair/pair"))
        .fails(r#"belongs to the virtual cluster "pair/pair""#);
    assert!(!Object::new(host(), "services", "pair", "other").exists());

    assert_eq!(
        host().get(lease).ok()["metadata"]["ownerReferences"][0]["name"],
        "pair"
    );
    first.kill();
    pod.host.delete_within(0);
    cleanup(&first, &["--yes"]).ok();
    host().get(lease).fails(404);
}

#[test]
fn an_etcd_that_cannot_be_used_is_named() {
    let etcd = ExternalEtcd::start();
    let stranger = ExternalEtcd::start();
    let with = |flags: &[&str]| {
        run(tools::under_test("kubeveil-syncer")
            .args(["--name=vc", "--target-namespace=a", "--data-dir=data"])
            .args(flags))
    };
    let [servers, ca, certificate, key] = etcd.flags.each_ref().map(String::as_str);
    with(&[servers]).fails("--etcd-ca-file");
    with(&["--etcd-prefix=/a"]).fails("--etcd-servers");
    with(&["--etcd-servers=http://127.0.0.1:1", ca, certificate, key])
        .fails("TLS and the port are required");
    with(&[servers, "--etcd-ca-file=missing.crt", certificate, key])
        .fails("cannot read missing.crt");
    with(&[servers, &stranger.flags[1], certificate, key]).fails("invalid peer certificate");
    with(&[servers, ca, &stranger.flags[2], &stranger.flags[3]]).fails("cannot use etcd");
}
