//! Syncers under test.

mod modules;
mod objects;
mod workstation;

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use kubeveil_control_plane::{Finder, KubernetesVersion, Port, Program};
pub(crate) use kubeveil_controller::Json;
use kubeveil_syncer::Names;
use kubeveil_tests::{Client, Host, Process, Value, eventually, folder, json, run, tools};

pub(crate) use self::{
    objects::{Object, Pair, Space, collection},
    workstation::Workstation,
};

pub(crate) const NODE: &str = "node-1";
const OPTIONAL_KINDS: &str = "ingresses,networkpolicies,poddisruptionbudgets,serviceaccounts,priorityclasses,\
    storageclasses,persistentvolumes,nodes,ingressclasses";

/// The admin of the host that all tests share. Its one node has no kubelet, and nothing notices.
pub(crate) fn host() -> &'static Client {
    static HOST: LazyLock<Host> = LazyLock::new(|| {
        let host = Host::start_with(|host| {
            host.flag(Program::ControllerManager, "--controllers=*,-nodelifecycle")
        });
        let status = json!({"addresses": [{"type": "Hostname", "address": "localhost"}], "images": [{"names": ["theirs"]}]});
        host.admin
            .post(
                "/api/v1/nodes",
                &json!({"metadata": {"name": NODE, "labels": {"pool": "a"}}, "status": status}),
            )
            .ok();
        host
    });
    &HOST.admin
}

/// For the tests of what happens to things that are allowed.
const TRUSTING: &str = "allow: {serviceTypes: [ExternalName, LoadBalancer, NodePort], ingressHosts: ['*'], \
    exemptions: [CustomEndpoints, NodeName, VolumeSelection]}";

/// Nothing is allowed, and the kinds that need guards are on.
pub(crate) fn guarded() -> &'static Cluster {
    static GUARDED: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster =
            Cluster::new(host(), "guarded", "guarded").flag("--sync=ingresses,networkpolicies");
        cluster
            .flag("--node-selector=pool=a")
            .with_config("allow: {tolerations: [gpu]}")
            .started()
    });
    &GUARDED
}

/// The default kinds.
pub(crate) fn plain() -> &'static Cluster {
    static PLAIN: LazyLock<Cluster> = LazyLock::new(|| {
        Cluster::new(host(), "plain", "shared")
            .flag("--tls-san=vc.test")
            .with_config(TRUSTING)
            .started()
    });
    &PLAIN
}

/// Nearly every kind, in the same host namespace as [`plain`].
pub(crate) fn full() -> &'static Cluster {
    static FULL: LazyLock<Cluster> = LazyLock::new(|| {
        Cluster::new(host(), "full", "shared")
            .without_flag("--service-cidr")
            .flag(&format!("--sync={OPTIONAL_KINDS}"))
            .with_config(TRUSTING)
            .started()
    });
    &FULL
}

pub(crate) struct Cluster {
    pub(crate) host: Client,
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) data: PathBuf,
    pub(crate) port: Port,
    ops: Port,
    pub(crate) login: Client,
    flags: Vec<String>,
    has_fixed_rights: bool,
    running: Option<(Process, Client)>,
}

impl Cluster {
    /// Prepares the host namespace, and an account that gets the chart's rights and nothing else.
    pub(crate) fn new(host: &Client, name: &str, namespace: &str) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
        let made = host.post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": namespace, "labels": labels}}),
        );
        assert!(matches!(made.status, 201 | 409), "{made:?}");
        let login = host.with_token(&host.service_account_token(namespace, name));
        let [port, ops] = [(); 2].map(|()| Port::reserve().unwrap());
        let flags = vec!["--service-cidr=10.96.0.0/16".into()];
        Self {
            host: host.clone(),
            name: name.into(),
            namespace: namespace.into(),
            data: folder(name),
            port,
            ops,
            login,
            flags,
            has_fixed_rights: false,
            running: None,
        }
    }

    /// Keeps the rights that it has now, whatever is switched on later.
    pub(crate) fn with_fixed_rights(self) -> Self {
        self.grant();
        Self {
            has_fixed_rights: true,
            ..self
        }
    }

    /// As `helm upgrade` would, for its present flags and file.
    fn grant(&self) {
        if !self.has_fixed_rights {
            crate::chart::grant(&self.host, &self.name, &self.namespace, &self.flags);
        }
    }

    /// Adds a flag, in place of an earlier one of its name.
    pub(crate) fn flag(mut self, flag: &str) -> Self {
        self.flags
            .retain(|earlier| earlier.split('=').next() != flag.split('=').next());
        self.flags.push(flag.into());
        self
    }

    /// Fetches that version of Kubernetes now, since no wait for the syncer is long enough for a
    /// download.
    pub(crate) fn version(self, minor: u32) -> Self {
        let version = KubernetesVersion::new(1, minor);
        Finder::new().version(version).find_blocking().unwrap();
        self.flag(&format!("--kubernetes-version={version}"))
    }

    pub(crate) fn without_flag(mut self, name: &str) -> Self {
        self.flags
            .retain(|flag| flag.split('=').next() != Some(name));
        self
    }

    pub(crate) fn command(&self) -> Command {
        self.command_of(tools::under_test("kubeveil-syncer"))
    }

    pub(crate) fn command_of(&self, mut command: Command) -> Command {
        self.grant();
        command
            .args(["--name", &self.name, "--target-namespace", &self.namespace])
            .args(&self.flags);
        command
            .arg("--data-dir")
            .arg(&self.data)
            .arg("--kubeconfig")
            .arg(self.login.kubeconfig());
        command.arg(format!("--listen=127.0.0.1:{}", self.port.number()));
        command.arg(format!("--ops-listen=127.0.0.1:{}", self.ops.number()));
        command.arg("--log-level=info,kubeveil_syncer=debug,kubeveil_controller=debug");
        command
    }

    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    pub(crate) fn start(&mut self) {
        self.await_ready(Process::spawn(&self.command()));
    }

    /// Takes over a process that was spawned from [`command`](Self::command).
    pub(crate) fn await_ready(&mut self, mut process: Process) {
        eventually("the syncer to be ready", || {
            assert!(process.status().is_none(), "{}", process.stderr());
            self.readiness()
                .map_err(|answer| answer + &process.stderr())
        });
        let admin =
            Client::from_kubeconfig(&fs::read_to_string(self.data.join("kubeconfig")).unwrap());
        self.running = Some((process, admin));
    }

    /// Ends it with SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.running = None;
    }

    /// Ends its API server with SIGKILL.
    pub(crate) fn kill_api_server(&self) {
        let parent = self.running.as_ref().unwrap().0.id().to_string();
        let children = run(Command::new("ps").args(["-o", "pid=,comm=", "--ppid", &parent])).ok();
        let id = children
            .lines()
            .find_map(|line| line.trim().strip_suffix("kube-apiserver"))
            .unwrap();
        run(Command::new("sh").args(["-c", r#"kill -s KILL "$0""#, id.trim()])).ok();
    }

    pub(crate) fn take_process(&mut self) -> Process {
        self.running.take().unwrap().0
    }

    pub(crate) fn readiness(&self) -> Result<(), String> {
        self.ops("/readyz").map(drop)
    }

    /// A page of the ops listener, with its headers.
    pub(crate) fn ops(&self, path: &str) -> Result<String, String> {
        let mut answer = String::new();
        let mut stream = TcpStream::connect(("127.0.0.1", self.ops.number()))
            .map_err(|error| error.to_string())?;
        let asked =
            stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes());
        asked
            .and_then(|()| stream.read_to_string(&mut answer))
            .map_err(|error| error.to_string())?;
        if answer.starts_with("HTTP/1.1 200") {
            Ok(answer)
        } else {
            Err(answer)
        }
    }

    pub(crate) fn admin(&self) -> &Client {
        &self.running.as_ref().unwrap().1
    }

    pub(crate) fn log(&self) -> String {
        self.running.as_ref().unwrap().0.stderr()
    }

    pub(crate) fn names(&self) -> Names {
        Names::new(&self.name, &self.namespace)
    }

    /// A new virtual namespace.
    pub(crate) fn space(&self) -> Space<'_> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        self.space_named(&format!("n{}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    pub(crate) fn space_named(&self, name: &str) -> Space<'_> {
        self.admin().create_namespace(name);
        Space {
            cluster: self,
            name: name.into(),
        }
    }

    /// A cluster-scoped object that the tenant makes.
    pub(crate) fn create(&self, resource: &str, name: &str, object: Value) -> Pair {
        let collection = collection(resource, "");
        let host_name = self.names().cluster_scoped(name);
        let pair = Pair {
            inner: Object {
                client: self.admin().clone(),
                path: format!("{collection}/{name}"),
            },
            host: Object {
                client: self.host.clone(),
                path: format!("{collection}/{host_name}"),
            },
        };
        pair.inner.create(object);
        pair
    }
}
