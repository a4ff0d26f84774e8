//! The commands, with the control plane in the guest and no address that leads there.

use std::{fs, path::Path};

use kubeveil_tests::{Client, Lab, Output, Process, eventually, folder, json};

use crate::{
    storage::{claim, volume},
    support::{Json, Object, Workstation},
    take_over::{Vcluster, forms, is_taken_over},
};

const LAB_VALUES: &str =
    "--set corednsImage=coredns:lab --set hostsImage=busybox:lab --timeout 15m";

/// A volume of the class `name` on the node, with the files of `contents`, which only root can read.
fn control_plane_volume(host: &Client, name: &str, contents: &Path) {
    let pod = json!({"spec": {
        "containers": [{"name": "fill", "image": "busybox:lab", "volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}],
        "terminationGracePeriodSeconds": 1,
        "volumes": [{"name": "disk", "hostPath": {"path": format!("/var/lab/{name}"), "type": "DirectoryOrCreate"}}],
    }});
    let filler = Object::new(host, "pods", "kube-system", name);
    filler.create(pod);
    Lab::wait(
        host,
        &format!("-n kube-system wait --for=condition=Ready pod/{name}"),
    );
    let copy = format!(
        "tar -C {} --mode go= -c . | kubectl -n kube-system exec -i {name} -- tar -C /disk -x",
        contents.display()
    );
    host.bash(&copy).ok();
    filler.delete();

    let anywhere = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
    Object::new(host, "persistentvolumes", "", name).create(json!({"spec": {
        "storageClassName": name,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "5Gi"},
        "local": {"path": format!("/var/lab/{name}")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
    }}));
}

/// Makes a cluster with one volume on offer, and ends in its context.
fn create(workstation: &Workstation, host: &Client, name: &str, flags: &str) {
    control_plane_volume(host, &format!("{name}-state"), &folder("empty"));
    let mut disk = volume("tenants");
    disk["metadata"]["labels"]["vcluster.loft.sh/managed-by"] =
        format!("vcluster-{name}-x-{name}").into();
    disk["spec"]["hostPath"] =
        json!({"path": format!("/var/lab/{name}-disk"), "type": "DirectoryOrCreate"});
    let mut template = json!({"namespace": format!("vcluster-{name}")});
    template["name"] = format!("data-db-0-x-default-x-{name}").into();
    disk["spec"]["claimRef"] = template;
    Object::new(host, "persistentvolumes", "", &format!("{name}-disk")).create(disk);

    let created = workstation.run(&format!(
        "create {name} {LAB_VALUES} --set persistence.storageClass={name}-state {flags}"
    ));
    assert!(
        created
            .stderr
            .contains("waiting for the control plane to start"),
        "{created:?}"
    );
    created.ok();
}

/// Runs a command in the StatefulSet's pod, once that runs.
fn in_db(workstation: &Workstation, command: &str) -> Output {
    for condition in ["create", "condition=Ready"] {
        workstation
            .kubectl(&format!("wait --for={condition} pod/db-0 --timeout=10m"))
            .ok();
    }
    workstation.kubectl(&format!("exec db-0 -- {command}"))
}

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn from_create_to_delete() {
    let lab = Lab::join();
    let host = &lab.admin;
    let workstation = Workstation::new(host);
    create(&workstation, host, "one", "");

    let mut template = claim("tenants");
    template.set("metadata.name", "data");
    let container = json!({"name": "db", "image": "busybox:lab", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}},
        "volumeClaimTemplates": [template],
    }});
    workstation
        .kubectl_with_input("create -f -", &set.to_string())
        .ok();
    in_db(&workstation, "cp /etc/hostname /data/file").ok();
    let snapshot = folder("snapshot").join("one");
    host.bash(&format!(
        "kubectl -n vcluster-one exec one-0 -- kubeveil-syncer snapshot save - > {}",
        snapshot.display()
    ))
    .ok();

    workstation.run("pause one").ok();
    assert_eq!(host.kubectl("-n vcluster-one get pods -o name").ok(), "");
    workstation.kubectl("get pods").fails("it is paused");
    workstation.run("resume one --timeout 15m").ok();
    assert_eq!(in_db(&workstation, "cat /data/file").ok(), "db-0\n");
    assert_eq!(
        workstation
            .run("connect one -- kubectl exec db-0 -- cat /data/file")
            .ok(),
        "db-0\n"
    );

    workstation.run("delete one --yes --delete-namespace").ok();
    assert!(!Object::new(host, "namespaces", "", "vcluster-one").exists());
    let again = format!("create one --from-snapshot {}", snapshot.display());
    workstation.run(&again).fails("snapshot rebind");

    create(
        &workstation,
        host,
        "two",
        &format!("--from-snapshot {}", snapshot.display()),
    );
    assert_eq!(in_db(&workstation, "ls /data").ok(), "");
    workstation.run("delete two --yes").ok();
    assert_eq!(
        host.kubectl("-n vcluster-two get pods,services,secrets,persistentvolumeclaims -o name")
            .ok(),
        ""
    );
    assert_eq!(workstation.kubectl("config current-context").ok(), "test\n");
}

#[test]
#[ignore = "needs the guest of tests/lab/test"]
fn a_vcluster_is_taken_over_from_its_claim() {
    let lab = Lab::join();
    let host = &lab.admin;
    let vcluster = Vcluster::stopped(host, "old", "localhost", false);
    let state = forms::sqlite(&forms::entries(&vcluster));
    fs::create_dir(state.join("pki")).unwrap();
    control_plane_volume(host, "old-state", &state);
    let mut data = claim("old-state");
    data["metadata"]["labels"] = json!({"app": "vcluster", "release": "old"});
    vcluster
        .on_host("persistentvolumeclaims", "data-old-0")
        .create(data);
    Lab::wait(
        host,
        "-n old wait --for=condition=Ready pod/web-x-shop-x-old",
    );
    let uids = vcluster.uids();
    let container = || {
        vcluster.copy("pods", "web").get()["status"]["containerStatuses"][0]["containerID"].take()
    };
    let running = container();

    let workstation = Workstation::new(host);
    let take_over = format!(
        "take-over old {LAB_VALUES} --set service.type=NodePort --set service.nodePort={}",
        Lab::NODE_PORT
    );
    workstation.run(&format!("{take_over} --dry-run")).ok();
    assert_eq!(
        vcluster.on_host("statefulsets", "old").get().label("app"),
        "vcluster"
    );
    let mut killed = Process::spawn(&workstation.command(&take_over));
    while !killed.stderr().contains("Replacing vcluster's release") {
        assert!(killed.status().is_none(), "{}", killed.stderr());
        std::thread::sleep(std::time::Duration::from_millis(400));
    }
    drop(killed);
    workstation.run(&take_over).ok();

    let admin = vcluster.callers[0].at(&lab.node_port_url());
    eventually("the node port to lead to the syncer", || {
        admin.kubectl("get --raw /readyz").result()
    });
    is_taken_over(&vcluster, &admin, &uids);
    admin.kubectl("-n shop exec web -- true").ok();
    assert_eq!(container(), running);
    assert!(
        vcluster
            .on_host("serviceaccounts", "vc-workload-old")
            .exists()
    );
    assert!(!vcluster.on_host("secrets", "vc-config-old").exists());
    assert!(!vcluster.on_host("services", "old-node-localhost").exists());
    workstation.run("delete old --yes").ok();
}
