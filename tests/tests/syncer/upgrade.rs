//! A data folder and a host namespace of the last release.

use kubeveil_tests::{Process, json, tools};

use crate::{
    storage::{claim, volume},
    support::{Cluster, Json, Object, Space, host},
};

#[test]
#[ignore = "builds the last release"]
fn an_upgrade_keeps_every_pod_and_claim_and_reports_what_is_no_longer_allowed() {
    let mut cluster = Cluster::new(host(), "upgraded", "upgraded");
    cluster.await_ready(Process::spawn(
        &cluster.command_of(tools::released("kubeveil-syncer")),
    ));
    let space = cluster.space_named("shop");
    Object::new(host(), "persistentvolumes", "", "old-disk").create(volume("old"));
    let mut picked = claim("old");
    picked.set("spec.volumeName", "old-disk");
    let data = space.create("persistentvolumeclaims", "data", picked);
    data.inner.becomes("status.phase", "Bound");
    let volumes = json!([
        {"name": "files", "nfs": {"server": "files.example", "path": "/"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ]);
    let pod = space.pod(
        "web",
        json!({"volumes": volumes, "tolerations": [{"operator": "Exists"}]}),
    );
    pod.schedule();
    let service = space.create(
        "services",
        "edge",
        json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
    );
    let endpoints = space.create(
        "endpoints",
        "edge",
        json!({"subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]}]}),
    );
    let all = [&pod, &data, &service, &endpoints];
    let before = all.map(|pair| pair.host.get());
    assert!(before[1].has("metadata.ownerReferences"));

    cluster.kill();
    cluster.start();
    for (pair, before) in all.iter().zip(&before) {
        pair.inner
            .patch(json!({"metadata": {"labels": {"upgraded": "yes"}}}));
        let copy = pair.host.becomes("metadata.labels.upgraded", "yes");
        assert!(copy["metadata"]["uid"] == before["metadata"]["uid"] && !copy.is_terminating());
        assert_eq!(
            (&copy["spec"], &copy["subsets"]),
            (&before["spec"], &before["subsets"])
        );
    }
    assert!(!data.host.get().has("metadata.ownerReferences"));
    let space = Space {
        cluster: &cluster,
        name: "shop".into(),
    };
    for (name, cause) in [
        ("web", "the volume type nfs"),
        ("web", "every taint"),
        ("data", "the volume old-disk"),
        ("edge", "NodePort"),
    ] {
        assert_eq!(space.event(name, cause)["reason"], "NotAllowed");
    }
    assert!(cluster.log().contains("Pod shop/web stays on the host"));
}
