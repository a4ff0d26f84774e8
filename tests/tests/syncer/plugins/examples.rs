//! The published examples, with the rights that the manual gives them.

use std::{fs, process::Command};

use kubeveil_tests::{Process, eventually, json, source, tools};

use super::{BILLED_TO, expecting};
use crate::support::{Cluster, Json, Object};

#[test]
fn the_examples_work_and_outlive_a_restart_of_the_syncer() {
    let (mut cluster, socket) = expecting("examples", "labels,annotations,backups");
    let host = cluster.host.clone();
    host.kubectl_with_input(
        "apply -f -",
        &fs::read_to_string(source("../examples/backups.yaml")).unwrap(),
    )
    .ok();
    let account = "--serviceaccount=examples:examples";
    host.kubectl(&format!(
        "create clusterrolebinding backups --clusterrole=read-backups-definition {account}"
    ))
    .ok();
    host.kubectl(&format!(
        "-n examples create rolebinding backups --clusterrole=sync-backups {account}"
    ))
    .ok();

    let mut python = Command::new(tools::python_with_grpc());
    python
        .arg(source("../examples/annotate_pods.py"))
        .env("PYTHONPATH", source("../plugin"));
    let commands = [
        socket.example("label-pods", "labels"),
        socket.example("sync-backups", "backups"),
        socket.sidecar(python, "annotations"),
    ];
    let _plugins = commands.each_ref().map(Process::spawn);

    for _ in 0..2 {
        cluster.kill();
        cluster.start();
        let pod = cluster.space().pod("web", json!({})).host.get();
        assert_eq!(
            [pod.label(BILLED_TO), pod.annotation("example.com/checked")],
            ["team-a", "true"]
        );
        a_backup_syncs(&cluster);
    }
}

fn a_backup_syncs(cluster: &Cluster) {
    let path = "/apis/example.com/v1/namespaces/default/backups";
    let backup = json!({"apiVersion": "example.com/v1", "kind": "Backup", "metadata": {"name": "db"}, "spec": {"schedule": "daily"}});
    eventually("the definition", || cluster.admin().get(path).result());
    let uid = cluster
        .admin()
        .post(path, &backup)
        .ok()
        .text("metadata.uid")
        .to_owned();
    let original = Object {
        client: cluster.admin().clone(),
        path: format!("{path}/db"),
    };
    let copy = Object {
        client: cluster.host.clone(),
        path: format!("/apis/example.com/v1/namespaces/examples/backups/backup-{uid}"),
    };
    copy.becomes("spec.schedule", "daily");
    original.patch(json!({"spec": {"schedule": "hourly"}}));
    copy.becomes("spec.schedule", "hourly");
    cluster
        .host
        .patch(
            &format!("{}/status", copy.path),
            &json!({"status": {"phase": "Done"}}),
        )
        .ok();
    original.becomes("status.phase", "Done");
    original.delete();
    copy.goes();
}
