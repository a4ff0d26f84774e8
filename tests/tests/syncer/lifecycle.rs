//! From `create` to `delete`, with the test in the kubelet's place.

use std::fs;

use kubeveil_tests::{
    Client, Container, Output, PATIENCE, Process, Release, Value, eventually, folder, json,
};

use crate::{
    chart::admin_of,
    storage::{claim, volume},
    support::{Json, NODE, Object, Workstation, host},
};

const NAMESPACE: &str = "vcluster-life";
const CONTEXT: &str = "kubeveil_life_vcluster-life_test";

struct Life {
    workstation: Workstation,
    release: Release,
}

impl Life {
    /// Runs a command that waits for the control plane, which it starts meanwhile.
    fn start_with(&self, arguments: &str) -> (Container, Client) {
        let command = Process::spawn(&self.workstation.command(arguments));
        command.wait_for_output("waiting for a volume for the claim data-life-0");
        let mut syncer = self.release.start("syncer");
        let url = syncer.ready();
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        on_host("pods", "life-0").merge("status", ready);
        Output::of(command, PATIENCE).ok();
        (syncer, admin_of(host(), "life", NAMESPACE, &url))
    }

    fn status(&self) -> Value {
        self.workstation
            .run(&format!("list -o json -n {NAMESPACE}"))
            .json()[0]["status"]
            .take()
    }
}

fn on_host(resource: &str, name: &str) -> Object {
    Object::new(host(), resource, NAMESPACE, name)
}

fn left_on_host() -> String {
    let kinds = "pods,services,statefulsets,secrets,persistentvolumeclaims,networkpolicies,roles";
    host()
        .kubectl(&format!("-n {NAMESPACE} get {kinds} -o name"))
        .ok()
}

#[test]
fn a_cluster_is_made_reached_paused_and_deleted() {
    let life = Life {
        workstation: Workstation::new(host()),
        release: Release::new(host(), "kubeveil-syncer", "life", NAMESPACE),
    };
    let values = folder("values").join("vcluster.yaml");
    fs::write(
        &values,
        "\u{feff}telemetry:\r\n  enabled: false\r\n\r\nkeepOnUninstall: false\r\n",
    )
    .unwrap();
    let create = format!("create life --connect=false --values {}", values.display());
    life.workstation
        .run("create life --set sleepMode.enabled=true")
        .fails("kubeveil-syncer pause");
    assert!(!Object::new(host(), "namespaces", "", NAMESPACE).exists());

    let (syncer, admin) = life.start_with(&create);
    life.workstation.run(&create).fails("it exists");
    life.workstation
        .run("create life --upgrade --set controlPlane.distro.k8s.version=v1.31")
        .fails("1.31");
    connect(&life.workstation, admin.server());
    eventually("the status", || match life.status() {
        status if status == "Running" => Ok(()),
        status => Err(status),
    });
    let job_pod = fill(&admin);

    drop(syncer);
    pause(&life);
    let (syncer, admin) = life.start_with("resume life");
    all_is_back(&admin, &job_pod);

    drop(syncer);
    life.workstation.run("delete life").fails("--yes");
    life.workstation
        .run("delete life --yes --keep-volumes")
        .ok();
    assert_eq!(
        left_on_host(),
        "persistentvolumeclaim/data-life-0\npersistentvolumeclaim/data-x-default-x-life\n"
    );
    assert_eq!(
        life.workstation.kubectl("config get-contexts -o name").ok(),
        "test\n"
    );
    assert_eq!(
        life.workstation.kubectl("config current-context").ok(),
        "test\n"
    );

    let (syncer, admin) = life.start_with(&create);
    all_is_back(&admin, &job_pod);
    drop(syncer);
    life.workstation.run("delete life --yes").ok();
    assert_eq!(left_on_host(), "");
    assert_eq!(
        host()
            .kubectl("get validatingadmissionpolicies,clusterroles -l release=life -o name")
            .ok(),
        ""
    );
    life.workstation
        .run(&format!("delete life --yes -n {NAMESPACE}"))
        .ok();
}

fn connect(workstation: &Workstation, url: &str) {
    let untouched = fs::read(&workstation.kubeconfig).unwrap();
    let connect = format!("connect life --server {url}");
    let whoami = workstation
        .run(&format!("{connect} -- kubectl auth whoami"))
        .ok();
    assert!(whoami.contains("kubernetes-admin"), "{whoami}");
    assert_eq!(
        workstation
            .run(&format!("{connect} -- kubectl get nothing"))
            .code,
        Some(1)
    );
    Client::from_kubeconfig(&workstation.run(&format!("{connect} --print")).ok())
        .get("/api")
        .ok();
    assert_eq!(fs::read(&workstation.kubeconfig).unwrap(), untouched);

    // The second time, the current context is the virtual cluster's.
    for _ in 0..2 {
        workstation.run(&connect).ok();
    }
    assert_eq!(
        workstation.kubectl("config get-contexts -o name").ok(),
        format!("{CONTEXT}\ntest\n")
    );
    workstation
        .kubectl("get deployment coredns -n kube-system")
        .ok();
}

/// Makes a bound claim, a bare pod, and a Job whose pod runs. Returns that pod.
fn fill(admin: &Client) -> Value {
    admin.wait_for_namespace("default");
    let mut disk = volume("life");
    disk["metadata"]["labels"]["vcluster.loft.sh/managed-by"] = "vcluster-life-x-life".into();
    Object::new(host(), "persistentvolumes", "", "life").create(disk);
    let data = Object::new(admin, "persistentvolumeclaims", "default", "data");
    data.create(claim("life"));
    data.becomes("status.phase", "Bound");
    admin.kubectl("run bare --image=app").ok();
    admin.kubectl("create job work --image=app").ok();

    let pods = "/api/v1/namespaces/default/pods?labelSelector=job-name";
    let pod = eventually("the Job's pod", || {
        admin
            .get(pods)
            .ok()
            .items("items")
            .first()
            .cloned()
            .ok_or("none")
    });
    for name in ["bare", pod.name()] {
        let copy = on_host("pods", &format!("{name}-x-default-x-life"));
        let binding = json!({"metadata": {"name": copy.get().name()}, "target": {"name": NODE}});
        host()
            .post(&format!("{}/binding", copy.path), &binding)
            .ok();
        copy.merge("status", json!({"status": {"phase": "Running"}}));
        Object::new(admin, "pods", "default", name).becomes("status.phase", "Running");
    }
    pod
}

fn pause(life: &Life) {
    let cut_off = Process::spawn(&life.workstation.command("pause life"));
    cut_off.wait_for_output("has yet to stop it");
    drop(cut_off);
    host()
        .kubectl(&format!("-n {NAMESPACE} delete pods --all --force"))
        .ok();
    life.workstation.run("pause life").ok();
    assert!(!left_on_host().contains("pod/"));
    assert_eq!(life.status(), "Paused");
    life.workstation
        .run("connect life")
        .fails("kubeveil-syncer resume life");
}

fn all_is_back(admin: &Client, job_pod: &Value) {
    on_host("pods", "bare-x-default-x-life").get();
    let copy = on_host("pods", &format!("{}-x-default-x-life", job_pod.name())).get();
    assert_eq!(
        copy.annotation("vcluster.loft.sh/object-uid"),
        job_pod.uid()
    );
    assert!(
        !Object::new(admin, "jobs", "default", "work")
            .get()
            .has("status.failed")
    );
    let data = Object::new(admin, "persistentvolumeclaims", "default", "data").get();
    assert_eq!(
        [data.text("status.phase"), data.text("spec.volumeName")],
        ["Bound", "life"]
    );
    assert!(!on_host("secrets", "life-paused").exists());
}
