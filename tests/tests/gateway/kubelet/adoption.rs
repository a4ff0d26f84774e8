//! A team's running StatefulSet, as its namespace is adopted and released.

use std::fs;

use kubeveil_tests::{Client, Lab, Release, Value, eventually, folder, json};

use super::await_replicas;
use crate::chart::{admin_of, kubeveil};

const NAMESPACE: &str = "ledger";

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn a_stateful_set_is_adopted_and_released_with_no_restart() {
    let lab = Lab::join();
    let host = &lab.admin;
    let url = lab.node_port_url();
    let volume = json!({"metadata": {"name": NAMESPACE}, "spec": {
        "capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local",
        "hostPath": {"path": "/tmp/ledger", "type": "DirectoryOrCreate"},
    }});
    host.post("/api/v1/persistentvolumes", &volume).ok();
    let helm = format!("helm -n {NAMESPACE} upgrade --install db {}", chart());
    host.bash(&format!("{helm} --create-namespace --set motto=before"))
        .ok();

    let gateway = Release::new(host, "kubeveil", "kubeveil", "kubeveil-system");
    gateway.apply(&json!({
        "replicas": 1,
        "service": {"type": "NodePort", "nodePort": Lab::NODE_PORT},
        "webhook": {"url": url},
        "tenants": [{"name": "moving"}],
    }));
    await_replicas(host, &url);
    let admin = admin_of(host, "moving", &url);
    Lab::wait(
        host,
        &format!("-n {NAMESPACE} rollout status statefulset/db"),
    );
    let exec = |client: &Client, script: &str| {
        client
            .bash(&format!(
                "kubectl -n {NAMESPACE} exec db-0 -- sh -c '{script}'"
            ))
            .ok()
    };
    exec(host, "echo host > /data/log");
    let first = identity(host);

    kubeveil(host, &format!("tenant adopt moving {NAMESPACE}"));
    admin.bash(&format!("{helm} --set motto=during")).ok();
    assert_eq!(
        admin.bash("helm list -A -o json").json()[0]["revision"],
        "2"
    );
    exec(&admin, "echo tenant >> /data/log");
    assert_eq!(
        admin.kubectl("get persistentvolumes -o name").ok(),
        format!("persistentvolume/{NAMESPACE}\n")
    );
    assert_eq!(admin.kubectl("get nodes -o name").ok().lines().count(), 1);

    // A new pod there has the tenant's DNS, in which `kubernetes` is the gateway.
    let lookups = format!(
        "nslookup db-0.db.{NAMESPACE}.svc.cluster.local && nslookup kubernetes.default.svc.cluster.local"
    );
    admin.bash(&format!("kubectl -n {NAMESPACE} run client --image busybox:lab --restart OnFailure -- sh -c '{lookups}'")).ok();
    Lab::wait(
        &admin,
        &format!("-n {NAMESPACE} wait --for=jsonpath={{.status.phase}}=Succeeded pod/client"),
    );
    let gateway_ip = admin
        .get("/api/v1/namespaces/default/services/kubernetes")
        .ok()["spec"]["clusterIP"]
        .take();
    let answers = eventually("the log", || {
        admin
            .kubectl(&format!("-n {NAMESPACE} logs client"))
            .result()
    });
    assert!(answers.contains(gateway_ip.as_str().unwrap()), "{answers}");

    kubeveil(host, &format!("tenant release moving {NAMESPACE}"));
    admin
        .get(&format!("/api/v1/namespaces/{NAMESPACE}/pods/db-0"))
        .fails(404);
    Lab::wait(host, "delete tenant moving");
    host.bash(&format!("{helm} --set motto=after")).ok();
    assert_eq!(exec(host, "cat /data/log"), "host\ntenant\n");
    assert_eq!(identity(host), first);

    gateway.uninstall();
    Lab::wait(
        host,
        &format!("delete namespace/{NAMESPACE} persistentvolume/{NAMESPACE}"),
    );
    Lab::wait(
        host,
        "-n kubeveil-system wait --for=delete pod -l app.kubernetes.io/name=kubeveil",
    );
}

/// What a new pod, or a restart of its container, would change.
fn identity(host: &Client) -> Value {
    let pod = host
        .get(&format!("/api/v1/namespaces/{NAMESPACE}/pods/db-0"))
        .ok();
    let container = &pod["status"]["containerStatuses"][0];
    json!([
        pod["metadata"]["uid"],
        container["containerID"],
        container["restartCount"]
    ])
}

/// Writes the chart, and returns its folder.
fn chart() -> String {
    let labels = json!({"app": "db"});
    let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [{
        "name": "db", "image": "busybox:lab", "args": ["sleep", "1d"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }]});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "resources": {"requests": {"storage": "1Mi"}}});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": {"motto": "{{ .Values.motto }}"}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"clusterIP": "None", "selector": labels}}),
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
            "serviceName": "db", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }}),
    ];

    let chart = folder("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(
        chart.join("Chart.yaml"),
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    )
    .unwrap();
    for (number, object) in objects.iter().enumerate() {
        fs::write(
            chart.join(format!("templates/{number}.yaml")),
            format!("{object:#}"),
        )
        .unwrap();
    }
    chart.to_str().unwrap().into()
}
