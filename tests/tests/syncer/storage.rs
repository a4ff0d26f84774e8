//! Claims, volumes and storage classes. The host's own binder does the binding.

use kubeveil_tests::{Value, eventually, json};

use crate::support::{Cluster, Json, Object, Space, full, host, plain};

pub(crate) fn claim(class: &str) -> Value {
    json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

pub(crate) fn volume(class: &str) -> Value {
    let source = json!({"path": "/tmp/volume", "type": "DirectoryOrCreate"});
    json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": source}})
}

#[test]
fn a_claim_binds_grows_and_goes_with_its_made_up_volume() {
    let space = plain().space();
    Object::new(host(), "storageclasses", "", "growing")
        .create(json!({"provisioner": "example.test/none", "allowVolumeExpansion": true}));
    Object::new(host(), "persistentvolumes", "", "disk-1").create(volume("growing"));
    let claim = space.create("persistentvolumeclaims", "data", claim("growing"));
    assert_eq!(
        claim
            .inner
            .becomes("status.phase", "Bound")
            .text("spec.volumeName"),
        "disk-1"
    );
    let shown = Object::new(plain().admin(), "persistentvolumes", "", "disk-1");
    assert_eq!(
        shown
            .becomes("status.phase", "Bound")
            .text("spec.claimRef.name"),
        "data"
    );

    claim
        .inner
        .patch(json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    claim.host.becomes("spec.resources.requests.storage", "2Gi");
    claim.host.merge(
        "status",
        json!({"status": {"capacity": {"storage": "2Gi"}}}),
    );
    claim.inner.becomes("status.capacity.storage", "2Gi");
    shown.becomes("spec.capacity.storage", "2Gi");

    shown.becomes("spec.persistentVolumeReclaimPolicy", "Retain");
    eventually("another policy to be refused", || {
        let other = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
        let answer = shown.client.patch(&shown.path, &other);
        if answer.text().contains("ask the host's admin") {
            Ok(())
        } else {
            Err(answer.text())
        }
    });
    claim.delete();
    shown.goes();
    let line = format!(
        "deleted the host's claim shared/{}",
        space.host_name("data")
    );
    eventually(&line, || {
        plain()
            .log()
            .contains(&line)
            .then_some(())
            .ok_or("not logged")
    });
}

#[test]
fn absent_empty_and_unknown_classes_stay_apart() {
    let space = plain().space();
    let mut absent = claim("");
    absent.remove("spec.storageClassName");
    assert!(
        !space
            .create("persistentvolumeclaims", "absent", absent)
            .host
            .get()
            .has("spec.storageClassName")
    );
    space
        .create("persistentvolumeclaims", "empty", claim(""))
        .host
        .becomes("spec.storageClassName", "");
    space.create("persistentvolumeclaims", "unknown", claim("nowhere"));
    space.event("unknown", "\"nowhere\" not found");
}

#[test]
fn a_bound_claim_that_the_host_loses_is_not_replaced_by_an_empty_one() {
    Object::new(host(), "persistentvolumes", "", "disk-2").create(volume("preset"));
    let mut preset = claim("preset");
    preset.set("spec.volumeName", "disk-2");
    let claim = full()
        .space()
        .create("persistentvolumeclaims", "data", preset);
    claim.inner.becomes("status.phase", "Bound");
    claim.host.delete();
    claim.inner.goes();
    claim.host.goes();
}

#[test]
fn a_tenants_own_class_and_volume_bind_its_claim() {
    let space = full().space();
    let default = "storageclass.kubernetes.io/is-default-class";
    let class = full().create(
        "storageclasses",
        "own",
        json!({"metadata": {"annotations": {default: "true"}}, "provisioner": "example.test/none"}),
    );
    assert_eq!(class.host.get().annotation(default), "");
    class.inner.patch(json!({"allowVolumeExpansion": true}));
    class.host.becomes("allowVolumeExpansion", true);

    let volume = full().create("persistentvolumes", "mine", volume("own"));
    volume
        .host
        .becomes("spec.storageClassName", "vcluster-own-x-shared-x-full");
    volume.inner.becomes("status.phase", "Available");
    let claim = space.create("persistentvolumeclaims", "data", claim("own"));
    assert_eq!(
        claim
            .inner
            .becomes("status.phase", "Bound")
            .text("spec.volumeName"),
        "mine"
    );
    volume.inner.becomes("spec.claimRef.name", "data");
    volume
        .inner
        .patch(json!({"spec": {"mountOptions": null, "capacity": {"storage": "3Gi"}}}));
    volume.host.becomes("spec.capacity.storage", "3Gi");

    claim.delete();
    volume.inner.becomes("status.phase", "Released");
    volume.delete();
    class.delete();
}

#[test]
fn a_claim_may_come_before_its_class_and_volume() {
    let space = full().space();
    let mut preset = claim("late");
    preset.set("spec.volumeName", "late-disk");
    let claim = space.create("persistentvolumeclaims", "data", preset);
    claim.host.becomes("spec.storageClassName", "late");
    full().create(
        "storageclasses",
        "late",
        json!({"provisioner": "example.test/none"}),
    );
    claim.host.becomes(
        "spec.storageClassName",
        full().names().cluster_scoped("late"),
    );
    full().create("persistentvolumes", "late-disk", volume("late"));
    claim.host.becomes(
        "spec.volumeName",
        full().names().cluster_scoped("late-disk"),
    );
    claim.inner.becomes("status.phase", "Bound");
}

#[test]
fn a_class_that_names_a_secret_is_refused() {
    let events = Space {
        cluster: full(),
        name: "default".into(),
    };
    for (name, key) in [
        ("csi", "csi.storage.k8s.io/provisioner-secret-name"),
        ("in-tree", "adminSecretNamespace"),
    ] {
        let class = json!({"provisioner": "example.test/none", "parameters": {key: "kube-system"}});
        let class = full().create("storageclasses", name, class);
        events.event(name, key);
        assert!(!class.host.exists());
    }
}

#[test]
fn the_hosts_classes_and_selected_nodes_are_mirrored() {
    let cluster = Cluster::new(host(), "mirrors", "mirrors")
        .without_flag("--service-cidr")
        .flag("--sync=hoststorageclasses,nodes,-events");
    let cluster = cluster
        .flag("--sync-all-nodes")
        .flag("--node-selector=pool=a")
        .started();
    let [class, mirror] =
        [host(), cluster.admin()].map(|client| Object::new(client, "storageclasses", "", "fast"));
    class.create(json!({"provisioner": "example.test/one"}));
    mirror.becomes("provisioner", "example.test/one");
    mirror.delete();
    mirror.get();
    class.delete();
    class.create(json!({"provisioner": "example.test/two"}));
    mirror.becomes("provisioner", "example.test/two");
    class.delete();
    mirror.goes();

    Object::new(host(), "nodes", "", "unselected").create(json!({}));
    cluster
        .space()
        .pod("web", json!({}))
        .host
        .becomes("spec.nodeSelector.pool", "a");
    assert_eq!(
        cluster.admin().kubectl("get nodes -o name").ok(),
        "node/node-1\n"
    );
}
