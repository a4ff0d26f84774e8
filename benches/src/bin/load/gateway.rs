//! The `kubeveil` command, run as an operator runs it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use kubeveil_benches::{Client, Endpoint, workload};
use kubeveil_control_plane::Port;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::process::{Child, Meter};

pub(crate) const NO_RATE_LIMIT: &str = "--tenant-qps=0";
/// With this variable set, this program is the `kubeveil` command.
pub(crate) const AS_GATEWAY: &str = "LOAD_AS_GATEWAY";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[group(id = "gateway")]
pub(crate) struct Options {
    /// The program to measure [default: with `benches/run` a release build, else the embedded gateway]
    #[arg(long, global = true, value_name = "FILE")]
    kubeveil: Option<PathBuf>,
    /// Threads or worker processes for each proxy [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    workers: Option<NonZeroUsize>,
}

impl Options {
    pub(crate) fn workers(&self) -> usize {
        self.workers
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
    }

    fn program(&self) -> Result<PathBuf> {
        let program = self
            .kubeveil
            .clone()
            .map_or_else(std::env::current_exe, Ok)?;
        ensure!(
            program.is_file(),
            "there is no {}; build it, or give --kubeveil",
            program.display()
        );
        Ok(program)
    }
}

pub(crate) struct Gateway {
    serve: Child,
    cli: Cli,
    ports: [Port; 2],
}

struct Cli {
    program: PathBuf,
    folder: TempDir,
}

impl Gateway {
    /// Runs `init`, then `serve` with these further flags, and waits until it is ready.
    pub(crate) async fn start(options: &Options, host: &Endpoint, flags: &[&str]) -> Result<Self> {
        let cli = Cli {
            program: options.program()?,
            folder: tempfile::tempdir()?,
        };
        kubeveil_certs::write_private(cli.kubeconfig(), host.to_kubeconfig())?;
        cli.run(&["init"]).await?;

        let ports = [Port::reserve()?, Port::reserve()?];
        let [listen, ops] = ports
            .each_ref()
            .map(|port| format!("127.0.0.1:{}", port.number()));
        let mut command = Child::command(&cli.program);
        command
            .args(["serve", "--listen", &listen, "--ops-listen", &ops])
            .args(flags);
        command.arg(format!("--webhook-url=https://{listen}"));
        command
            .arg("--kubeconfig")
            .arg(cli.kubeconfig())
            .env(AS_GATEWAY, "1")
            .env("TOKIO_WORKER_THREADS", options.workers().to_string());
        let mut serve = Child::spawn("kubeveil", &mut command, cli.folder.path())?;
        serve
            .wait_until(async || ops_page(&ports[1], "/readyz").await)
            .await?;
        Ok(Self { serve, cli, ports })
    }

    /// Runs another command against the same host, and returns what it printed.
    pub(crate) async fn run(&self, arguments: &[&str]) -> Result<String> {
        self.cli.run(arguments).await
    }

    /// Creates a tenant, and returns its admin's way in.
    pub(crate) async fn create_tenant(&self, name: &str) -> Result<Endpoint> {
        self.run(&["tenant", "create", name]).await?;
        self.admin_of(name).await
    }

    /// Creates the workload's tenant and its namespace, with no pods.
    pub(crate) async fn create_workload_tenant(&self) -> Result<Endpoint> {
        let tenant = self.create_tenant(workload::TENANT).await?;
        workload::create_named(
            &Client::connect(&tenant).await?,
            "/api/v1/namespaces",
            workload::NAMESPACE,
        )
        .await?;
        Ok(tenant)
    }

    pub(crate) async fn admin_of(&self, tenant: &str) -> Result<Endpoint> {
        let server = format!("https://127.0.0.1:{}", self.ports[0].number());
        let kubeconfig = self
            .run(&["kubeconfig", tenant, "--server", &server])
            .await?;
        Endpoint::from_kubeconfig(&Kubeconfig::from_yaml(&kubeconfig)?)
    }

    /// The value of a metric that has no labels.
    pub(crate) async fn metric(&self, name: &str) -> Result<f64> {
        let page = ops_page(&self.ports[1], "/metrics").await?;
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value
            .with_context(|| format!("the gateway has no metric {name}"))?
            .parse()?)
    }

    /// Ends it as Kubernetes would, and waits for that.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.serve.terminate().await
    }

    pub(crate) fn meter(&self) -> Result<Meter> {
        self.serve.meter()
    }
}

impl Cli {
    fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("host.kubeconfig")
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(&self.program);
        command
            .args(arguments)
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .env(AS_GATEWAY, "1")
            // A profile is to be of serving alone.
            .env_remove("LLVM_PROFILE_FILE")
            .kill_on_drop(true);
        let line = arguments.join(" ");
        let output = timeout(COMMAND_TIMEOUT, command.output())
            .await
            .with_context(|| format!("kubeveil {line}"))??;
        ensure!(
            output.status.success(),
            "kubeveil {line}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

async fn ops_page(port: &Port, path: &str) -> Result<String> {
    let mut socket = TcpStream::connect(("127.0.0.1", port.number())).await?;
    socket
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .await?;
    let mut page = String::new();
    timeout(Duration::from_secs(10), socket.read_to_string(&mut page))
        .await
        .context("no answer")??;
    ensure!(
        page.split(' ').nth(1) == Some("200"),
        "{path}: {}",
        page.lines().last().unwrap_or_default()
    );
    Ok(page)
}
