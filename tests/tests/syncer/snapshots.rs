//! Snapshots, of a data folder and of an external etcd.

use std::{fs, io::Read, os::unix::fs::PermissionsExt, path::Path, process::Command};

use kubeveil_tests::{Output, PATIENCE, Process, folder, json, run, tools, wait_until};

use crate::{
    credentials::{command, issued},
    replicas::ExternalEtcd,
    storage::claim,
    support::{Cluster, Json, Object, host},
};

pub(crate) fn snapshot(verb: &str, file: impl AsRef<Path>, cluster: &Cluster) -> Command {
    let mut command = tools::under_test("kubeveil-syncer");
    command
        .args(["snapshot", verb])
        .arg(file.as_ref())
        .env("KUBEVEIL_DATA_DIR", &cluster.data);
    command
}

/// The kind of the record with this key: 2 if it expires.
fn record_kind(file: &Path, key: &str) -> u8 {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&fs::read(file).unwrap()[..])
        .read_to_end(&mut plain)
        .unwrap();
    let field = [
        &u32::try_from(key.len()).unwrap().to_be_bytes(),
        key.as_bytes(),
    ]
    .concat();
    plain[plain
        .windows(field.len())
        .position(|window| window == field)
        .unwrap()
        - 1]
}

#[test]
fn a_cluster_moves_to_an_external_etcd_and_back_and_keeps_its_pods() {
    let mut cluster = Cluster::new(host(), "saved", "saved").started();
    let files = folder("snapshots");
    let [early, cut, moved] = ["early", "cut", "moved"].map(|name| files.join(name));
    let space = cluster.space_named("shop");
    let pod = space.pod("web", json!({}));
    pod.schedule();
    let uid = pod.host.get()["metadata"]["uid"].take();
    let is_adopted = |cluster: &Cluster, label: &str| {
        cluster
            .admin()
            .patch(
                &pod.inner.path,
                &json!({"metadata": {"labels": {"in": label}}}),
            )
            .ok();
        let copy = pod.host.becomes("metadata.labels.in", label);
        assert!(copy["metadata"]["uid"] == uid && !copy.is_terminating());
    };
    space.create(
        "events",
        "noted",
        json!({"involvedObject": {"namespace": "shop"}}),
    );
    // Together they are more than etcd takes in one request.
    for name in ["large-1", "large-2", "large-3"] {
        space.create(
            "configmaps",
            name,
            json!({"data": {"text": "x".repeat(900_000)}}),
        );
    }
    run(&snapshot("save", &early, &cluster)).ok();
    assert_eq!(
        fs::metadata(&early).unwrap().permissions().mode() & 0o777,
        0o600
    );
    run(snapshot("restore", &early, &cluster).arg("--yes")).fails("stop the syncer");
    let newer = space.create("persistentvolumeclaims", "newer", claim("none"));
    newer.host.get();
    let revoked = issued(&cluster, "--user rita");
    command(&cluster, "revoke --user rita").ok();
    let revocations = cluster.data.join("pki/revocations.json");
    wait_until("the revocation", || {
        fs::read_to_string(&revocations).unwrap().contains("rita")
    });
    cluster.kill();

    let whole = fs::read(&early).unwrap();
    fs::write(&cut, &whole[..whole.len() - 1]).unwrap();
    run(snapshot("restore", &cut, &cluster).arg("--yes")).fails("it is cut short");
    run(&snapshot("restore", &early, &cluster)).fails("--yes");
    run(snapshot("restore", &early, &cluster).arg("--name=other"))
        .fails(r#"belongs to the virtual cluster "saved/saved""#);
    let late = snapshot("save", "-", &cluster).output().unwrap();
    assert!(
        late.status.success(),
        "{}",
        String::from_utf8_lossy(&late.stderr)
    );

    let etcd = ExternalEtcd::start();
    let mut replica = etcd.replica_of(&cluster);
    let from_input = Process::with_input(
        snapshot("restore", "-", &replica).args(&etcd.flags),
        &late.stdout,
    );
    Output::of(from_input, PATIENCE).ok();
    // The snapshot's keys take the place of lost ones.
    Object::new(host(), "secrets", "saved", "saved-certs").delete();
    replica.data = folder("emptied");
    replica.start();
    is_adopted(&replica, "external");
    let old_login = pod.inner.client.at(replica.admin().server());
    old_login.get(&newer.inner.path).ok();
    assert!(
        revoked
            .at(replica.admin().server())
            .get("/version")
            .fails(401)
            .contains("revoked")
    );
    assert_eq!(
        old_login
            .get("/api/v1/namespaces/shop/configmaps/large-3")
            .ok()
            .text("data.text")
            .len(),
        900_000
    );
    let watch = |version: &str| {
        format!("/api/v1/namespaces/shop/pods?watch=true&resourceVersion={version}")
    };
    assert_eq!(
        old_login.watch(&watch("1000000")).event()["object"]["code"],
        410
    );
    let current = old_login.get("/api/v1/namespaces/shop/pods").ok();
    let mut resumed = old_login.watch(&watch(current.text("metadata.resourceVersion")));
    is_adopted(&replica, "watched");
    assert_eq!(resumed.event()["type"], "MODIFIED");
    drop(resumed);
    run(snapshot("save", &moved, &replica).args(&etcd.flags)).ok();
    assert_eq!(
        [
            record_kind(&moved, "/events/shop/noted"),
            record_kind(&moved, "/pods/shop/web")
        ],
        [2, 1]
    );
    run(&snapshot("save", &moved, &replica)).fails("holds no cluster's objects");
    run(snapshot("restore", &moved, &replica)
        .args(&etcd.flags)
        .arg("--yes"))
    .fails("stop the syncer");
    replica.kill();

    // As a restore that is interrupted leaves it.
    fs::write(cluster.data.join("restore"), "unfinished\n").unwrap();
    run(&cluster.command()).fails("has not finished");
    run(&snapshot("save", &moved, &cluster)).fails("has not finished");
    run(snapshot("restore", &early, &cluster).arg("--yes")).ok();
    run(&cluster.command()).fails("such as PersistentVolumeClaim newer-x-shop-x-saved");
    assert!(!newer.host.get().is_terminating());
    newer.host.delete();
    newer.host.goes();
    cluster.start();
    is_adopted(&cluster, "embedded");
    assert!(!newer.inner.exists() && !cluster.data.join("restore").exists());
}
