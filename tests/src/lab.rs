//! The cluster of `tests/lab`, whose worker runs real pods. The first run needs root on Debian.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use kubeveil_control_plane::Port;

use crate::{Client, Output, Process, folder, source};

/// A control plane, and a worker once that is started. Dropping it ends both.
#[derive(Debug)]
pub struct Lab {
    /// The cluster's admin.
    pub admin: Client,
    data: PathBuf,
    port: u16,
    processes: Vec<Process>,
}

impl Lab {
    /// How long anything may take. On a busy machine the emulated guest needs minutes to start a pod.
    pub const PATIENCE: Duration = Duration::from_secs(20 * 60);
    /// The one node port that can be reached from outside the guest.
    pub const NODE_PORT: u16 = 30443;

    /// Starts the control plane.
    pub fn start() -> Self {
        let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let mut candidates = std::iter::repeat_with(|| Port::reserve().unwrap().number());
        let (data, port) =
            (folder("lab"), candidates.find(|&first| (first..first + 5).all(is_free)).unwrap());
        let control_plane = up("cluster", &data, &[port]);
        let admin = Client::from_kubeconfig(&fs::read_to_string(data.join("admin.kubeconfig")).unwrap());
        Self { admin, data, port, processes: vec![control_plane] }
    }

    /// Runs `deploy/build-image` with these options, for a worker that has not started yet.
    pub fn build_image(&self, options: &[&str]) -> PathBuf {
        let archive = self.data.join("images/built.tar");
        fs::create_dir_all(self.data.join("images")).unwrap();
        let mut build = Command::new(source("../deploy/build-image"));
        Output::of(Process::spawn(build.args(options).arg(&archive)), Self::PATIENCE * 3).ok();
        archive
    }

    /// Makes the image `NAME:lab` of a program that needs no library, for a worker that has not started yet.
    pub fn pack(&self, program: &Path) {
        crate::run(Command::new(source("lab/node")).arg("pack").arg(&self.data).arg(program)).ok();
    }

    /// Starts the worker. Its pods reach each of these loopback ports at 10.0.2.100.
    pub fn start_worker(&mut self, ports: &[u16]) {
        self.processes.push(up("node", &self.data, ports));
    }

    /// The URL of [`NODE_PORT`](Self::NODE_PORT).
    pub fn node_port_url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port + 4)
    }

    /// Runs a kubectl command that waits for the guest, such as `wait` or `rollout status`.
    #[track_caller]
    pub fn wait(client: &Client, arguments: &str) {
        let mut kubectl = client.command("kubectl");
        Output::of(Process::spawn(kubectl.args(arguments.split(' ')).arg("--timeout=10m")), Self::PATIENCE)
            .ok();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let report = "kubectl get pods -A; kubectl get events -A --field-selector type=Warning | tail -n 20
                kubectl get pods -A -l app.kubernetes.io/managed-by=Helm --no-headers | while read -r space pod _; do
                  kubectl -n $space logs $pod --all-containers --prefix --tail 20 || true
                done";
            let Output { stdout, stderr, .. } = self.admin.bash(report);
            eprintln!("{stdout}{stderr}");
        }
    }
}

/// Runs one of the lab's scripts. What that starts ends with the returned process.
fn up(script: &str, data: &Path, ports: &[u16]) -> Process {
    let mut command = Command::new("bash");
    command.args(["-c", r#""$0" up "$@" && echo started && exec sleep infinity"#]);
    command.arg(source("lab").join(script)).arg(data).args(ports.iter().map(u16::to_string));
    let (mut process, since) = (Process::spawn(&command), Instant::now());
    while !process.stdout().contains("started") {
        let is_alive = process.status().is_none() && since.elapsed() < Lab::PATIENCE;
        assert!(is_alive, "the lab's {script} did not start:\n{}", process.stderr());
        std::thread::sleep(Duration::from_millis(500));
    }
    process
}
