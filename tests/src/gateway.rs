//! `kubeveil serve`, as a child process.

use std::{
    ffi::OsString,
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use kubeveil_control_plane::Port;

use crate::{
    Client, Host, Metrics, Output, PATIENCE, Process, eventually, folder, run, source, tools,
};

/// A running gateway. Dropping it kills it.
#[derive(Debug)]
pub struct Gateway {
    host: Host,
    program: fn() -> Command,
    serve: Command,
    config: PathBuf,
    port: Port,
    ops_port: Port,
    process: Mutex<Option<Process>>,
}

impl Gateway {
    /// The gateway that all tests of this binary share, on [`Host::shared`]. Leave it running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Gateway> = LazyLock::new(|| {
            Gateway::builder(Host::shared())
                .init()
                .with_own_role()
                .start()
        });
        &SHARED
    }

    /// Describes a gateway on `host`, configured with `tests/gateway.yaml`.
    pub fn builder(host: &Host) -> GatewayBuilder {
        let config = common_config();
        GatewayBuilder {
            host: host.clone(),
            program: || tools::under_test("kubeveil"),
            config,
            arguments: Vec::new(),
            variables: Vec::new(),
            init: false,
            has_webhook_url: false,
            has_own_role: false,
        }
    }

    /// Describes a further replica of the shared gateway, which one test may stop, restart or give
    /// other flags.
    pub fn replica() -> GatewayBuilder {
        Self::builder(Self::shared().host())
    }

    /// Its host cluster.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port.number())
    }

    /// Runs `kubeveil` against its host. The arguments are split at spaces.
    #[track_caller]
    pub fn kubeveil(&self, arguments: &str) -> Output {
        run(kubeveil(self.program, &self.host).args(arguments.split_whitespace()))
    }

    /// The status and body of `/healthz`, `/readyz` or `/metrics`.
    pub fn ops(&self, path: &str) -> std::io::Result<(u16, String)> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.ops_port.number()))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        let (head, body) = response
            .split_once("\r\n\r\n")
            .ok_or(std::io::ErrorKind::UnexpectedEof)?;
        Ok((
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            body.into(),
        ))
    }

    /// What `/metrics` shows now.
    pub fn metrics(&self) -> Metrics {
        Metrics(self.ops("/metrics").unwrap().1)
    }

    /// Makes its configuration file `tests/gateway.yaml` with these further keys.
    pub fn reconfigure(&self, yaml: &str) {
        self.replace_config(&(common_config() + yaml));
    }

    /// Gives its configuration file this content.
    pub fn replace_config(&self, yaml: &str) {
        fs::write(&self.config, yaml).unwrap();
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.process()
            .as_ref()
            .expect("the gateway is stopped")
            .signal(name);
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        self.process()
            .as_ref()
            .map(Process::stderr)
            .unwrap_or_default()
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process()
            .as_ref()
            .expect("the gateway is stopped")
            .id()
    }

    /// Ends it as a crash would.
    pub fn kill(&self) {
        *self.process() = None;
    }

    /// Sends SIGTERM, and waits for it to end.
    pub fn terminate(&self) -> ExitStatus {
        let mut process = self.process().take().expect("the gateway is stopped");
        process.signal("TERM");
        process.wait()
    }

    /// What starts it, for a test that must own the process.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.serve.get_program());
        command.args(self.serve.get_args()).env_clear();
        command.envs(
            self.serve
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command
    }

    /// Kills it if it runs, starts it on the same ports, and waits until it is ready.
    pub fn restart(&self) {
        self.kill();
        let mut process = Process::spawn(&self.serve);
        eventually("the gateway to be ready", || {
            assert!(
                process.status().is_none(),
                "the gateway ended:\n{}",
                process.stderr()
            );
            match self.ops("/readyz") {
                Ok((200, _)) => Ok(()),
                other => Err((other, process.stderr())),
            }
        });
        *self.process() = Some(process);
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn print_log_tail(&self, mentioning: &str) {
        let log = self.log();
        let lines: Vec<_> = log
            .lines()
            .filter(|line| line.contains(mentioning))
            .collect();
        lines[lines.len().saturating_sub(15)..]
            .iter()
            .for_each(|line| eprintln!("gateway: {line}"));
    }
}

/// A gateway that has not started.
#[derive(Debug)]
#[must_use]
pub struct GatewayBuilder {
    host: Host,
    program: fn() -> Command,
    config: String,
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    init: bool,
    has_webhook_url: bool,
    has_own_role: bool,
}

impl GatewayBuilder {
    /// Runs `kubeveil init` first, as a new host needs.
    pub fn init(self) -> Self {
        Self { init: true, ..self }
    }

    /// Serves with the ClusterRole that `init` makes for it, so that a missing right shows.
    pub fn with_own_role(self) -> Self {
        Self {
            has_own_role: true,
            ..self
        }
    }

    /// Runs the last release, in place of the program under test.
    pub fn released(self) -> Self {
        Self {
            program: || tools::released("kubeveil"),
            ..self
        }
    }

    /// Has the host call its webhooks on loopback. With `--service`, it would dial that Service.
    pub fn with_own_webhook_url(self) -> Self {
        Self {
            has_webhook_url: true,
            ..self
        }
    }

    /// Appends top-level keys to the configuration file. Gateways on one host must agree on
    /// `sharedResources` and `network`, because those shape what they keep there.
    pub fn config(mut self, yaml: &str) -> Self {
        self.config.push_str(yaml);
        self
    }

    /// Adds an argument to `kubeveil serve`.
    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Sets an environment variable of `kubeveil serve`.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Starts it, and waits until it is ready.
    pub fn start(self) -> Gateway {
        let config = folder("config").join("gateway.yaml");
        fs::write(&config, &self.config).unwrap();
        if self.init {
            run(kubeveil(self.program, &self.host).arg("init")).ok();
        }
        let port = Port::reserve().unwrap();
        let ops_port = Port::reserve().unwrap();
        let mut serve = kubeveil(self.program, &self.host);
        if self.has_own_role {
            serve.env("KUBECONFIG", own_account(&self.host).kubeconfig());
        }
        serve.args(["serve", "--config"]).arg(&config);
        serve.arg(format!("--listen=127.0.0.1:{}", port.number()));
        serve.arg(format!("--ops-listen=127.0.0.1:{}", ops_port.number()));
        serve.args(
            self.has_webhook_url
                .then(|| format!("--webhook-url=https://127.0.0.1:{}", port.number())),
        );
        serve.args(self.arguments).envs(self.variables);
        let gateway = Gateway {
            host: self.host,
            program: self.program,
            serve,
            config,
            port,
            ops_port,
            process: Mutex::default(),
        };
        gateway.restart();
        gateway
    }
}

fn own_account(host: &Host) -> Client {
    let token = host
        .admin
        .service_account_token("kubeveil-system", "gateway");
    let bind = "create clusterrolebinding gateway --clusterrole kubeveil-gateway \
                --serviceaccount kubeveil-system:gateway";
    host.admin.kubectl(bind).ok();
    let account = host.admin.with_token(&token);
    eventually("the gateway's binding", || {
        account.get("/api/v1/namespaces").result()
    });
    account
}

fn common_config() -> String {
    fs::read_to_string(source("gateway.yaml")).unwrap()
}

fn kubeveil(program: fn() -> Command, host: &Host) -> Command {
    let mut command = program();
    command.env("KUBECONFIG", host.admin.kubeconfig());
    command
}
