//! No claim is lost by a slip.

use kubeveil_tests::{Value, folder, json, run, tools, wait_until};

use crate::{
    storage::{claim, volume},
    support::{Cluster, Json, Object, host},
};

fn retained(name: &str) -> Object {
    let disk = Object::new(host(), "persistentvolumes", "", name);
    let mut object = volume(name);
    object.set("spec.persistentVolumeReclaimPolicy", "Retain");
    disk.create(object);
    disk
}

#[test]
fn claims_outlive_the_service_and_bind_again_after_a_restore() {
    let mut cluster = Cluster::new(host(), "kept", "kept").started();
    let disk = retained("kept-1");
    let given_away = retained("kept-2");
    let space = cluster.space_named("shop");
    let [data, other] = [("data", "kept-1"), ("other", "kept-2")].map(|(name, class)| {
        let pair = space.create("persistentvolumeclaims", name, claim(class));
        pair.inner.becomes("status.phase", "Bound");
        pair
    });
    let shown = Object::new(cluster.admin(), "persistentvolumes", "", "kept-1");
    shown.becomes("spec.persistentVolumeReclaimPolicy", "Retain");
    let uid = data.host.get()["metadata"]["uid"].take();

    let mut process = cluster.take_process();
    Object::new(host(), "services", "kept", "kept").delete();
    process.wait();
    for secret in ["kept-certs", "kept-modules"] {
        Object::new(host(), "secrets", "kept", secret).goes();
    }
    let is_adopted = |cluster: &Cluster, label: &str| {
        let inner = cluster
            .admin()
            .patch(
                &data.inner.path,
                &json!({"metadata": {"labels": {"in": label}}}),
            )
            .ok();
        assert!(inner.text("status.phase") == "Bound" && !inner.is_terminating());
        data.host.becomes("metadata.labels.in", label)
    };
    cluster.start();
    assert_eq!(is_adopted(&cluster, "second")["metadata"]["uid"], uid);

    let file = folder("kept-snapshot").join("file");
    let kubeconfig = host().kubeconfig();
    let syncer = |arguments: &str| {
        let mut command = tools::under_test("kubeveil-syncer");
        command
            .args(arguments.split(' '))
            .env("KUBECONFIG", &kubeconfig);
        command
    };
    run(syncer("snapshot save")
        .arg(&file)
        .arg("--data-dir")
        .arg(&cluster.data))
    .ok();
    cluster.kill();
    run(&syncer("cleanup --name kept --target-namespace kept --yes")).ok();
    disk.becomes("status.phase", "Released");
    given_away.becomes("status.phase", "Released");
    given_away.patch(json!({"spec": {"claimRef": {"name": "somebody-elses"}}}));

    cluster.data = folder("kept-restored");
    run(syncer("snapshot restore")
        .arg(&file)
        .arg("--data-dir")
        .arg(&cluster.data))
    .ok();
    run(&cluster.command()).fails("snapshot rebind");
    for _ in 0..2 {
        let said = run(syncer("snapshot rebind").arg(&file)).stderr;
        assert!(
            said.contains("shop/other gets no volume") && said.contains("1 of the snapshot's 2"),
            "{said}"
        );
    }
    run(&cluster.command()).fails("such as shop/other");
    let cluster = cluster.flag("--discard-virtual-objects").started();
    assert_eq!(
        is_adopted(&cluster, "restored").text("spec.volumeName"),
        "kept-1"
    );
    assert_eq!(
        given_away.get().text("spec.claimRef.name"),
        "somebody-elses"
    );
    wait_until("the other claim to go", || {
        cluster.admin().get(&other.inner.path).status == 404
    });
}

#[test]
fn an_uninstall_that_keeps_nothing_takes_the_claims_too() {
    let cluster = Cluster::new(host(), "brief", "brief").flag("--delete-claims-with=brief-config");
    let installation = Object::new(host(), "configmaps", "brief", "brief-config");
    installation.create(json!({}));
    let cluster = cluster.started();
    let data = cluster
        .space()
        .create("persistentvolumeclaims", "data", claim("none"));
    data.host.get();
    Object::new(host(), "services", "brief", "brief").delete();
    let owners = |claim: &Value| claim.items("metadata.ownerReferences").len();
    assert!(!data.host.until(|claim| owners(claim) == 1).is_terminating());
    installation.delete();
    data.host.goes();
}
