//! Taking a vcluster over, for a syncer outside the chart. `kubelet` has the same under the chart.

pub(crate) mod forms;
mod vcluster;

use std::{fs, path::Path, process::Command, thread, time::Duration};

use kubeveil_tests::{Client, Process, Value, folder, json, run};

pub(crate) use self::vcluster::Vcluster;
use crate::support::{Cluster, Json, NODE, Object, Workstation, host};

struct Move {
    vcluster: Vcluster,
    cluster: Cluster,
    workstation: Workstation,
}

impl Move {
    fn from(&self, state: &Path) -> Command {
        let mut command = self.workstation.command("take-over moved --from");
        command.arg(state).arg("--data-dir").arg(&self.cluster.data);
        command
    }

    /// How many objects a dry run finds.
    fn count(&self, state: &Path) -> usize {
        let output = run(self.from(state).arg("--dry-run"));
        let said = output.stderr.clone();
        output.ok();
        assert!(said.contains("1 pods and 1 claims stay"), "{said}");
        said.split("state has ")
            .nth(1)
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    fn host_objects(&self) -> Value {
        host()
            .kubectl("-n moved get secrets,pods,persistentvolumeclaims,services -o json")
            .json()
    }
}

#[test]
fn a_vcluster_becomes_a_syncer_with_the_same_pods_claims_and_credentials() {
    let vcluster = Vcluster::stopped(host(), "moved", NODE, true);
    let pod_security =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    Object::new(host(), "namespaces", "", "moved").patch(pod_security);
    let mut moving = Move {
        vcluster,
        cluster: Cluster::new(host(), "moved", "moved").with_config(
            "fromHost: [{resource: configmaps, from: moved/offered, to: shop/imported}]",
        ),
        workstation: Workstation::new(host()),
    };
    let uids = moving.vcluster.uids();
    let entries = forms::entries(&moving.vcluster);
    let sqlite = forms::sqlite(&entries);

    let before = moving.host_objects();
    every_form_gives_the_same(&moving, &entries, &sqlite);
    what_would_lose_something_is_refused(&moving, &entries);
    assert_eq!(moving.host_objects(), before);
    an_unfit_chart_is_refused(&moving, &sqlite);
    assert_eq!(fs::read_dir(&moving.cluster.data).unwrap().count(), 0);

    for step in ["owner", "restore"] {
        let mut process = Process::spawn(&moving.from(&sqlite));
        while !moving.cluster.data.join(step).exists() {
            assert!(process.status().is_none(), "{}", process.stderr());
            thread::sleep(Duration::from_millis(1));
        }
    }
    run(&moving.from(&sqlite)).ok();
    let certs = moving.vcluster.on_host("secrets", "moved-certs").get();
    let old_certs = before
        .items("items")
        .iter()
        .find(|object| object.name() == "moved-certs")
        .unwrap();
    assert!(
        old_certs
            .entries("data")
            .all(|(file, data)| certs["data"][file] == data)
    );

    let first_start = Process::spawn(&moving.cluster.command());
    first_start.wait_for_output("waiting for the plugins and the first lists");
    drop(first_start);
    moving.cluster.start();
    is_taken_over(&moving.vcluster, moving.cluster.admin(), &uids);
    Object::new(moving.cluster.admin(), "configmaps", "shop", "imported")
        .becomes("data.age", "new");
    run(&moving.from(&sqlite)).fails("a syncer has run");
}

fn every_form_gives_the_same(moving: &Move, entries: &forms::Entries, sqlite: &Path) {
    let count = moving.count(&moving.vcluster.volume);
    assert_eq!(moving.count(sqlite), count);
    assert_eq!(moving.count(&forms::snapshot(entries)), count);
    let database = moving.vcluster.volume.join("etcd/member/snap/db");
    assert_eq!(
        moving.count(&forms::etcd_snapshot(
            &database,
            "/registry/configmaps/shop/changed"
        )),
        count - 1
    );
}

fn what_would_lose_something_is_refused(moving: &Move, entries: &forms::Entries) {
    let mut earlier = entries.clone();
    earlier.retain(|(key, _)| !key.starts_with("/registry/persistentvolumeclaims/"));
    run(&moving.from(&forms::snapshot(&earlier)))
        .fails("would be deleted; use a later state: PersistentVolumeClaim data-x-shop-x-moved");
    earlier.push((
        "/registry/secrets/shop/a".into(),
        b"k8s:enc:aescbc:v1:key1:x".to_vec(),
    ));
    run(&moving.from(&forms::snapshot(&earlier))).fails("encrypted");

    let cut = folder("cut").join("state");
    for whole in [
        forms::snapshot(entries),
        moving.vcluster.volume.join("etcd/member/snap/db"),
    ] {
        fs::write(&cut, &fs::read(whole).unwrap()[..20_000]).unwrap();
        run(&moving.from(&cut)).fails("cut short");
    }
    fs::write(&cut, "\u{feff}text\r\n").unwrap();
    run(&moving.from(&cut)).fails("it is none of");

    let set = moving.vcluster.on_host("statefulsets", "moved");
    set.patch(json!({"spec": {"replicas": 1}}));
    let pod = moving.vcluster.on_host("pods", "moved-0");
    pod.get();
    run(&moving.from(&moving.vcluster.volume)).fails("scale statefulset moved --replicas=0");
    set.patch(json!({"spec": {"replicas": 0}}));
    pod.goes();
}

fn an_unfit_chart_is_refused(moving: &Move, state: &Path) {
    let dry_run = |flags: &str| {
        moving.workstation.run(&format!(
            "take-over moved --dry-run --from {} {flags}",
            state.display()
        ))
    };
    dry_run("").ok();
    dry_run("--set exportKubeConfig.secret.namespace=absent")
        .fails("the namespace absent, which the host lacks");
    dry_run("--set policies.networkPolicy.enabled=true")
        .fails("nothing outside would reach its pods");
    dry_run("--set policies.networkPolicy.enabled=true --set policies.networkPolicy.allowedNamespaces={ingress}").ok();
    dry_run("--set podMonitor.enabled=true").fails("PodMonitor");

    let config = "{controlPlane: {proxy: {extraSANs: [a.example.com]}}, sync: {toHost: {ingresses: {enabled: true}}}}";
    moving
        .vcluster
        .on_host("secrets", "vc-config-moved")
        .patch(json!({"stringData": {"config.yaml": config}}));
    dry_run("").fails("would lose a.example.com");
    dry_run("").fails("set sync.toHost.ingresses.enabled=true");
    dry_run("--set controlPlane.proxy.extraSANs={a.example.com} --set sync.toHost.ingresses.enabled=true").ok();
}

pub(crate) fn is_taken_over(vcluster: &Vcluster, admin: &Client, uids: &[String]) {
    let [old_admin, pod] = [0, 1].map(|index| vcluster.callers[index].at(admin.server()));
    pod.get("/api").ok();
    let inside = |resource, namespace, name| Object::new(&old_admin, resource, namespace, name);
    assert_eq!(
        inside("configmaps", "shop", "changed")
            .get()
            .text("data.text")
            .len(),
        40_000
    );
    assert!(!inside("configmaps", "shop", "deleted").exists());
    assert!(!inside("services", "shop", "replicated").exists());
    assert!(!inside("apiservices", "", "v1beta1.metrics.k8s.io").exists());
    assert_eq!(
        inside("services", "kube-system", "kube-dns")
            .get()
            .text("spec.selector.k8s-app"),
        "vcluster-kube-dns"
    );

    inside("pods", "shop", "web").patch(json!({"metadata": {"labels": {"synced": "yes"}}}));
    let copy = vcluster
        .copy("pods", "web")
        .becomes("metadata.labels.synced", "yes");
    assert_eq!(copy["spec"]["containers"][0]["image"], "busybox:lab");
    assert_eq!(
        copy.annotation("vcluster.loft.sh/token-abcdefgh"),
        "mounted"
    );
    inside("persistentvolumes", "", &vcluster.name)
        .until(|fake| fake.label("kubeveil.dev/reclaim-policy") == "Retain");
    inside("persistentvolumeclaims", "shop", "data").becomes("status.phase", "Bound");
    assert!(
        !vcluster
            .copy("persistentvolumeclaims", "data")
            .get()
            .has("metadata.ownerReferences")
    );
    assert_eq!(vcluster.uids(), uids);
}
