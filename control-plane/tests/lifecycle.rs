//! Real control planes. The first run fetches the programs.
#![allow(clippy::unwrap_used)]

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use kubeveil_control_plane::{Binaries, ControlPlane, Error, Finder, KubernetesVersion, Program};

const SERVERS: [Program; 3] = [
    Program::Etcd,
    Program::ApiServer,
    Program::ControllerManager,
];

async fn binaries(version: KubernetesVersion) -> Binaries {
    Finder::new()
        .version(version)
        .with(Program::Scheduler)
        .with(Program::Kubectl)
        .find()
        .await
        .unwrap()
}

fn kubectl(cluster: &ControlPlane, args: &str) -> String {
    let mut kubectl = Command::new(cluster.binaries().path(Program::Kubectl).unwrap());
    kubectl
        .arg("--cache-dir")
        .arg(cluster.kubeconfig().with_file_name("kubectl"));
    let output = kubectl
        .env("KUBECONFIG", cluster.kubeconfig())
        .args(args.split(' '))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A zombie does not count: in a container, nobody may be there to reap an orphan.
fn runs(id: u32) -> bool {
    let output = Command::new("ps")
        .args(["-o", "stat=", "-p", &id.to_string()])
        .output()
        .unwrap();
    output.status.success() && !output.stdout.trim_ascii().starts_with(b"Z")
}

fn kill(id: u32) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s KILL {id}")])
            .status()
            .unwrap()
            .success()
    );
}

async fn eventually(what: &str, condition: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition().await {
        assert!(Instant::now() < deadline, "never true: {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn data_survives_a_restart_and_an_upgrade_but_not_a_downgrade() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("with space");
    let old = binaries(KubernetesVersion::new(1, 33)).await;
    let new = binaries(KubernetesVersion::new(1, 34)).await;

    let cluster = ControlPlane::builder(old.clone(), &data)
        .start()
        .await
        .unwrap();
    assert!(kubectl(&cluster, "get --raw /version").contains("v1.33."));
    kubectl(&cluster, "create configmap kept --from-literal=key=value");
    let token = kubectl(&cluster, "create token default");
    let second = ControlPlane::builder(old.clone(), &data).start().await;
    assert!(matches!(second, Err(Error::DataInUse(_))), "{second:?}");
    let ca = cluster.pki().ca().clone();
    let ids = SERVERS.map(|program| cluster.process_id(program).unwrap());
    drop(cluster);
    assert!(!ids.into_iter().any(runs));

    let cluster = ControlPlane::builder(new, &data).start().await.unwrap();
    assert!(kubectl(&cluster, "get --raw /version").contains("v1.34."));
    assert_eq!(
        kubectl(&cluster, "get configmap kept -o jsonpath={.data.key}"),
        "value"
    );
    assert_eq!(cluster.pki().ca(), &ca);
    let as_account = format!("--user=none --token={} auth whoami", token.trim());
    kubectl(&cluster, "config set-credentials none");
    assert!(kubectl(&cluster, &as_account).contains("system:serviceaccount:default:default"));
    drop(cluster);

    let database = || std::fs::read(data.join("etcd/member/snap/db")).unwrap();
    let before = database();
    let downgrade = ControlPlane::builder(old, &data).start().await;
    assert!(
        matches!(downgrade, Err(Error::DataTooNew { .. })),
        "{downgrade:?}"
    );
    assert!(before == database());
}

#[tokio::test]
async fn parts_are_restarted_on_request_and_when_they_die() {
    let folder = tempfile::tempdir().unwrap();
    let builder = ControlPlane::builder(binaries(KubernetesVersion::DEFAULT).await, folder.path())
        .scheduler();
    let cluster = builder
        .flag(Program::ApiServer, "--service-cluster-ip-range=10.7.0.0/24")
        .start()
        .await
        .unwrap();
    assert_eq!(
        kubectl(
            &cluster,
            "get service kubernetes -o jsonpath={.spec.clusterIP}"
        ),
        "10.7.0.1"
    );
    kubectl(&cluster, "run web --image=none");
    let scheduled = async || {
        kubectl(&cluster, "get pod web -o jsonpath={.status.conditions}").contains("no nodes")
    };
    eventually("the scheduler looks at the pod", scheduled).await;

    cluster.stop_api_server();
    assert!(cluster.readiness().await.is_err());
    cluster.restart_api_server().await.unwrap();
    kubectl(&cluster, "get pod web");

    let etcd = cluster.process_id(Program::Etcd).unwrap();
    kill(etcd);
    let Error::Died {
        program, log_tail, ..
    } = cluster.failure().await
    else {
        panic!("not reported as dead")
    };
    assert!(program == Program::Etcd && !log_tail.is_empty());
    let back = async || {
        cluster.process_id(program).is_some_and(|id| id != etcd)
            && cluster.readiness().await.is_ok()
    };
    tokio::select! {
        never = cluster.supervise() => match never {},
        () = eventually("etcd is back", back) => {}
    }
    kubectl(&cluster, "get pod web");
}

#[tokio::test]
async fn a_part_that_cannot_start_is_reported_with_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let builder = ControlPlane::builder(binaries(KubernetesVersion::DEFAULT).await, folder.path());
    let error = builder
        .flag(Program::ApiServer, "--no-such-flag")
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("kube-apiserver ended") && error.contains("unknown flag: --no-such-flag"),
        "{error}"
    );
}

/// Runs itself again, as the parent that is killed.
#[tokio::test]
async fn children_outlive_their_thread_but_not_a_killed_parent() {
    if let Some(folder) = std::env::var_os("KUBEVEIL_TEST_PARENT_DATA") {
        let builder = ControlPlane::builder(binaries(KubernetesVersion::DEFAULT).await, folder);
        let start = || {
            tokio::runtime::Runtime::new()
                .unwrap()
                .block_on(builder.start())
                .unwrap()
        };
        let cluster = std::thread::spawn(start).join().unwrap();
        cluster.readiness().await.unwrap();
        println!(
            "\nids {}",
            SERVERS
                .map(|program| cluster.process_id(program).unwrap().to_string())
                .join(" ")
        );
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut parent = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "children_outlive_their_thread_but_not_a_killed_parent",
            "--nocapture",
        ])
        .env("KUBEVEIL_TEST_PARENT_DATA", folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let line = lines.find(|line| line.starts_with("ids ")).unwrap();
    let ids: Vec<u32> = line
        .split(' ')
        .skip(1)
        .map(|id| id.parse().unwrap())
        .collect();
    assert!(ids.iter().copied().all(runs));
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually("the children are gone", async || {
        !ids.iter().copied().any(runs)
    })
    .await;
}
