//! The program of `tests/clients/go/operator`: an operator on controller-runtime, with its own CRDs
//! and webhooks.

use std::{env, path::PathBuf, process::Command, sync::LazyLock, time::Duration};

use kubeveil_control_plane::Port;

use crate::{Client, Output, Process, folder, source};

/// The namespace that its chart makes.
pub const NAMESPACE: &str = "messaging-system";
/// The name of its service account, and of its Deployment.
pub const NAME: &str = "messaging-operator";

/// Go's first build of client-go takes minutes.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// `tests/lab/test` has built it already, for the image.
static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("OPERATOR_BINARY").map_or_else(build, PathBuf::from));

/// Applies its chart, as these flags shape it.
#[track_caller]
pub fn apply_chart(admin: &Client, flags: &str) {
    let chart = Output::of(spawn(admin, "chart", flags), PATIENCE).ok();
    admin
        .kubectl_with_input("apply --server-side --field-manager=chart -f -", &chart)
        .ok();
}

/// The operator, as a process on loopback. Dropping it kills it, and leaves its CRDs with a dead
/// conversion webhook.
#[derive(Debug)]
pub struct Operator {
    admin: Client,
    account: Client,
    flags: String,
    process: Process,
    _port: Port,
}

impl Operator {
    /// Applies its chart, and starts it as the chart's service account. The flags are `--schema`
    /// and `--admission`. A tenant must have 127.0.0.1 in `allow.webhookHosts`.
    #[track_caller]
    pub fn install(admin: &Client, flags: &str) -> Self {
        let port = Port::reserve().unwrap();
        let flags = format!("{flags} --port={}", port.number());
        apply_chart(admin, &flags);
        let account = admin.with_token(&admin.service_account_token(NAMESPACE, NAME));
        Self {
            admin: admin.clone(),
            process: spawn(&account, "run", &flags),
            account,
            flags,
            _port: port,
        }
    }

    /// Uses it in every way, once, and returns the transcript.
    #[track_caller]
    pub fn check(&self) -> String {
        self.transcript("check")
    }

    /// Stops it and starts it again, which gives its webhooks a new CA.
    #[track_caller]
    pub fn restart(&mut self) {
        self.process.signal("TERM");
        self.process.wait();
        self.process = spawn(&self.account, "run", &self.flags);
    }

    /// Deletes its CRDs with what [`check`](Self::check) left, and returns the transcript.
    #[track_caller]
    pub fn remove(self) -> String {
        self.transcript("remove")
    }

    #[track_caller]
    fn transcript(&self, command: &str) -> String {
        let printed = Output::of(spawn(&self.admin, command, &self.flags), PATIENCE).ok();
        self.admin.check(command, printed.as_bytes());
        printed
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.stderr();
            let lines: Vec<_> = log.lines().collect();
            for line in &lines[lines.len().saturating_sub(15)..] {
                eprintln!("operator {}: {line}", self.flags);
            }
        }
    }
}

fn spawn(client: &Client, command: &str, flags: &str) -> Process {
    let mut program = client.command(&*PROGRAM);
    Process::spawn(program.arg(command).args(flags.split_whitespace()))
}

fn build() -> PathBuf {
    let program = folder("go").join("operator");
    let mut go = Command::new("go");
    go.current_dir(source("clients/go/operator"))
        .args(["build", "-ldflags=-s", "-o"])
        .arg(&program);
    Output::of(Process::spawn(&go), PATIENCE).ok();
    program
}
