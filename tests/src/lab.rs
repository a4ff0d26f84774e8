//! The cluster of `tests/lab`, whose worker runs real pods. `tests/lab/test` starts it, and then
//! these tests.

use std::{env, fs, time::Duration};

use kubeveil_control_plane::Port;

use crate::{Client, Output, Process};

/// A control plane with a worker, which has both programs' images. Other tests use it before and
/// after.
#[derive(Debug)]
pub struct Lab {
    /// The cluster's admin.
    pub admin: Client,
    port: u16,
}

impl Lab {
    /// How long anything may take. On a busy machine the emulated guest needs minutes to start a
    /// pod.
    pub const PATIENCE: Duration = Duration::from_secs(20 * 60);
    /// The one node port that can be reached from outside the guest. A test frees it when it is
    /// done.
    pub const NODE_PORT: u16 = 30443;

    /// Finds the running lab.
    pub fn join() -> Self {
        let setting = |name| {
            env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run tests/lab/test"))
        };
        let admin =
            Client::from_kubeconfig(&fs::read_to_string(setting("LAB_KUBECONFIG")).unwrap());
        Self {
            admin,
            port: setting("LAB_PORT").parse().unwrap(),
        }
    }

    /// The loopback port that pods reach at 10.0.2.100.
    pub fn forwarded_port(&self) -> Port {
        Port::exactly(self.port + 5).unwrap()
    }

    /// The URL of [`NODE_PORT`](Self::NODE_PORT).
    pub fn node_port_url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port + 4)
    }

    /// Runs a kubectl command that waits for the guest, such as `wait` or `rollout status`.
    #[track_caller]
    pub fn wait(client: &Client, arguments: &str) {
        let mut kubectl = client.command("kubectl");
        Output::of(
            Process::spawn(kubectl.args(arguments.split(' ')).arg("--timeout=10m")),
            Self::PATIENCE,
        )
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
