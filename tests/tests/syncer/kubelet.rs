//! Pods that really run, on the lab's emulated worker. The first run needs root on Debian.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use kubeveil_control_plane::Port;
use kubeveil_tests::{Client, Output, Process, eventually, folder, json, source};

use crate::{
    storage::{claim, volume},
    support::{Cluster, Json, Object},
};

const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// Runs one of the lab's scripts. What that starts ends with the returned process.
fn lab(script: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new("bash");
    command
        .args(["-c", r#""$0" up "$@" && echo started && exec sleep infinity"#])
        .arg(source("lab").join(script));
    let (mut process, since) = (Process::spawn(command.args(arguments)), Instant::now());
    while !process.stdout().contains("started") {
        assert!(
            process.status().is_none() && since.elapsed() < PATIENCE,
            "no {script}:\n{}",
            process.stderr()
        );
        std::thread::sleep(Duration::from_millis(500));
    }
    process
}

/// On a busy machine the emulated guest takes minutes to start a pod, which is longer than the harness waits.
fn wait_for(cluster: &Cluster, what: &str) {
    let mut wait = cluster.admin().command("kubectl");
    Output::of(Process::spawn(wait.args(["wait", "--timeout=10m"]).args(what.split(' '))), PATIENCE).ok();
}

#[test]
#[ignore = "needs the kubelet guest"]
fn real_pods_see_only_the_virtual_cluster() {
    let (data, is_free) = (folder("lab"), |port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok());
    let mut ports = std::iter::repeat_with(|| Port::reserve().unwrap().number());
    let port = ports.find(|&first| (first..first + 5).all(is_free)).unwrap();
    let _control_plane = lab("cluster", &[data.to_str().unwrap(), &port.to_string()]);
    let host = Client::from_kubeconfig(&fs::read_to_string(data.join("admin.kubeconfig")).unwrap());

    let cluster = Cluster::new(&host, "vc", "team-a").flag("--coredns-image=coredns:lab");
    let cluster = cluster.flag("--override-hosts-container-image=busybox:lab");
    let _worker = lab("node", &[data.to_str().unwrap(), &cluster.port.number().to_string()]);
    host.kubectl_with_input("apply -f -", &fs::read_to_string(source("lab/dns.yaml")).unwrap()).ok();
    let cluster = cluster.started();
    let gateway = json!({"addresses": [{"ip": "10.0.2.100"}], "ports": [{"name": "https", "port": cluster.port.number()}]});
    Object::new(&host, "endpoints", "team-a", "vc").create(json!({"subsets": [gateway]}));
    wait_for(&cluster, "-n kube-system --for=condition=Available deployment/coredns");

    a_pod_reaches_the_virtual_api(&cluster);
    a_file_on_a_claim_outlives_its_pod(&cluster);
    for cases in ["everyday", "streams", "pod-view"] {
        let mut runner = cluster.admin().command(source("parity/run"));
        runner.args([
            host.kubeconfig(),
            cluster.admin().kubeconfig(),
            source(&format!("parity/{cases}.cases")),
        ]);
        Output::of(Process::spawn(&runner), PATIENCE).ok();
    }
}

/// CoreDNS finds the API through its variables, and checks it against its mounted CA. It has only its mounted
/// token, so it can know a new Service only if all of that works.
fn a_pod_reaches_the_virtual_api(cluster: &Cluster) {
    let space = cluster.space();
    let service = space.create("services", "fresh", json!({"spec": {"ports": [{"port": 80}]}})).inner.get();
    let pod = space.pod("shell", json!({"containers": [{"name": "shell", "image": "busybox:lab"}]}));
    wait_for(cluster, &format!("-n {} --for=condition=Ready pod/shell", space.name));
    let inside =
        |command: &str| cluster.admin().kubectl(&format!("-n {} exec shell -- {command}", space.name));
    let lookup = format!("nslookup -type=a fresh.{}.svc.cluster.local", space.name);
    assert!(eventually("DNS", || inside(&lookup).result()).contains(service.text("spec.clusterIP")));

    let mounted =
        |file: &str| inside(&format!("cat /var/run/secrets/kubernetes.io/serviceaccount/{file}")).ok();
    assert_eq!(mounted("ca.crt"), cluster.admin().ca());
    let user = cluster.admin().with_token(&mounted("token")).kubectl("auth whoami -o json").json();
    assert_eq!(
        user.text("status.userInfo.username"),
        format!("system:serviceaccount:{}:default", space.name)
    );
    pod.inner.delete_within(1);
}

fn a_file_on_a_claim_outlives_its_pod(cluster: &Cluster) {
    let space = cluster.space();
    Object::new(&cluster.host, "persistentvolumes", "", "disk").create(volume("local"));
    let mut template = claim("local");
    template.set("metadata.name", "data");
    let container = json!({"name": "db", "image": "busybox:lab", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let set = json!({"metadata": {"name": "db"}, "spec": {
        "serviceName": "db",
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}},
        "volumeClaimTemplates": [template],
    }});
    cluster.admin().post(&format!("/apis/apps/v1/namespaces/{}/statefulsets", space.name), &set).ok();

    let kubectl = |command: &str| cluster.admin().kubectl(&format!("-n {} {command}", space.name));
    let running = || {
        space.pair("pods", "db-0").inner.get();
        wait_for(cluster, &format!("-n {} --for=condition=Ready pod/db-0", space.name));
        space.pair("pods", "db-0").inner.get()
    };
    let first = running();
    assert!(!first["status"].to_string().contains("kubeveil-hosts"));
    kubectl("exec db-0 -- cp /etc/hostname /data/file").ok();
    kubectl("delete pod db-0").ok();
    assert_ne!(running()["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(kubectl("exec db-0 -- cat /data/file").ok(), "db-0\n");
}
