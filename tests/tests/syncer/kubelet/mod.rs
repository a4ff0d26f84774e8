//! Pods that really run, on the lab's emulated worker.

mod commands;

use kubeveil_tests::{Client, Lab, Output, Process, Release, eventually, json, source};

use crate::{
    chart::admin_of,
    storage::{claim, volume},
    support::{Cluster, Json, Object},
};

fn wait_for(cluster: &Cluster, what: &str) {
    Lab::wait(cluster.admin(), &format!("wait {what}"));
}

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn real_pods_see_only_the_virtual_cluster() {
    let lab = Lab::join();
    let host = lab.admin.clone();
    let cluster = Cluster::new(&host, "vc", "team-a").flag("--coredns-image=coredns:lab");
    let mut cluster = cluster.flag("--override-hosts-container-image=busybox:lab");
    cluster.port = lab.forwarded_port();
    let cluster = cluster.started();
    let gateway = json!({"addresses": [{"ip": "10.0.2.100"}], "ports": [{"name": "https", "port": cluster.port.number()}]});
    Object::new(&host, "endpoints", "team-a", "vc").create(json!({"subsets": [gateway]}));
    wait_for(
        &cluster,
        "-n kube-system --for=condition=Available deployment/coredns",
    );

    a_pod_reaches_the_virtual_api(&cluster);
    a_file_on_a_claim_outlives_its_pod(&cluster);
    for cases in ["everyday", "streams", "pod-view"] {
        let mut runner = cluster.admin().command(source("parity/run"));
        runner.args([
            host.kubeconfig(),
            cluster.admin().kubeconfig(),
            source(&format!("parity/{cases}.cases")),
        ]);
        Output::of(Process::spawn(&runner), Lab::PATIENCE).ok();
    }
    drop(cluster);
    the_chart_runs_the_image(&host, &lab.node_port_url());
}

/// Now the virtual control plane is in the guest too, on a volume, beside the tenant's pods.
fn the_chart_runs_the_image(host: &Client, url: &str) {
    let on_the_node =
        json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
    Object::new(host, "persistentvolumes", "", "control-plane").create(json!({"spec": {
        "storageClassName": "control-plane",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "5Gi"},
        "local": {"path": "/var/cache"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_the_node]}},
    }}));
    let release = Release::new(host, "kubeveil-syncer", "charted", "team-b");
    release.apply(&json!({
        "service": {"type": "NodePort", "nodePort": Lab::NODE_PORT},
        "persistence": {"storageClass": "control-plane"},
        "corednsImage": "coredns:lab",
    }));
    Lab::wait(
        host,
        "-n team-b wait --for=jsonpath={.status.readyReplicas}=1 statefulset/charted",
    );
    let admin = admin_of(host, "charted", "team-b", url);
    eventually("the node port to lead to the syncer", || {
        admin.kubectl("get --raw /readyz").result()
    });
    admin.wait_for_namespace("default");
    admin.kubectl("run shell --image=busybox:lab").ok();
    Lab::wait(&admin, "wait --for=condition=Ready pod/shell");
    Lab::wait(
        &admin,
        "-n kube-system wait --for=condition=Available deployment/coredns",
    );

    let lookup = "exec shell -- nslookup -type=a kubernetes.default.svc.cluster.local";
    let service = Object::new(host, "services", "team-b", "charted").get();
    assert!(
        eventually("DNS", || admin.kubectl(lookup).result())
            .contains(service.text("spec.clusterIP"))
    );

    let command = "-n team-b exec charted-0 -- kubeveil-syncer";
    let ann = Client::from_kubeconfig(
        &host
            .kubectl(&format!("{command} kubeconfig --user ann"))
            .ok(),
    )
    .at(url);
    assert!(ann.kubectl("auth whoami").ok().contains("ann"));
    assert!(
        host.kubectl(&format!("{command} snapshot save /data/snapshot"))
            .stderr
            .contains("Saved")
    );
    release.uninstall();
}

/// CoreDNS finds the API through its variables, and checks it against its mounted CA. It has only
/// its mounted token, so it can know a new Service only if all of that works.
fn a_pod_reaches_the_virtual_api(cluster: &Cluster) {
    let space = cluster.space();
    let service = space
        .create(
            "services",
            "fresh",
            json!({"spec": {"ports": [{"port": 80}]}}),
        )
        .inner
        .get();
    let pod = space.pod(
        "shell",
        json!({"containers": [{"name": "shell", "image": "busybox:lab"}]}),
    );
    wait_for(
        cluster,
        &format!("-n {} --for=condition=Ready pod/shell", space.name),
    );
    let inside = |command: &str| {
        cluster
            .admin()
            .kubectl(&format!("-n {} exec shell -- {command}", space.name))
    };
    let lookup = format!("nslookup -type=a fresh.{}.svc.cluster.local", space.name);
    assert!(
        eventually("DNS", || inside(&lookup).result()).contains(service.text("spec.clusterIP"))
    );

    let mounted = |file: &str| {
        inside(&format!(
            "cat /var/run/secrets/kubernetes.io/serviceaccount/{file}"
        ))
        .ok()
    };
    assert_eq!(mounted("ca.crt"), cluster.admin().ca());
    let user = cluster
        .admin()
        .with_token(&mounted("token"))
        .kubectl("auth whoami -o json")
        .json();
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
    cluster
        .admin()
        .post(
            &format!("/apis/apps/v1/namespaces/{}/statefulsets", space.name),
            &set,
        )
        .ok();

    let kubectl = |command: &str| {
        cluster
            .admin()
            .kubectl(&format!("-n {} {command}", space.name))
    };
    let running = || {
        space.pair("pods", "db-0").inner.get();
        wait_for(
            cluster,
            &format!("-n {} --for=condition=Ready pod/db-0", space.name),
        );
        space.pair("pods", "db-0").inner.get()
    };
    let first = running();
    assert!(!first["status"].to_string().contains("kubeveil-hosts"));
    kubectl("exec db-0 -- cp /etc/hostname /data/file").ok();
    kubectl("delete pod db-0").ok();
    assert_ne!(running()["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(kubectl("exec db-0 -- cat /data/file").ok(), "db-0\n");
}
