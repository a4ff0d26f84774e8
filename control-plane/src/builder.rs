//! Prepares a control plane's data folder, keys and ports, and starts it.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use kubeveil_certs::{San, write_private};

use crate::{
    Binaries, ControlPlane, Error, EtcdAccess, Pki, Program,
    data::DataDir,
    error::Doing,
    etcd,
    flags::{self, Ports},
    part::Part,
    probe::Probe,
};

/// The settings of a control plane that has not started yet.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    binaries: Binaries,
    data_dir: PathBuf,
    pki: Option<Pki>,
    sans: Vec<San>,
    port: Option<u16>,
    scheduler: bool,
    has_own_etcd: bool,
    flags: Vec<(Program, String)>,
    timeout: Duration,
}

impl ControlPlane {
    /// Describes a control plane that keeps its objects, keys and logs in `data_dir`, from one run
    /// to the next.
    pub fn builder(binaries: Binaries, data_dir: impl Into<PathBuf>) -> Builder {
        Builder::new(binaries, data_dir.into())
    }
}

impl Builder {
    fn new(binaries: Binaries, data_dir: PathBuf) -> Self {
        let timeout = Duration::from_secs(180);
        Self {
            binaries,
            data_dir,
            pki: None,
            sans: Vec::new(),
            port: None,
            scheduler: false,
            has_own_etcd: true,
            flags: Vec::new(),
            timeout,
        }
    }

    /// Adds a flag, as `--name=value`, to one of the servers. It replaces our own flag of that
    /// name.
    pub fn flag(mut self, program: Program, flag: impl Into<String>) -> Self {
        self.flags.push((program, flag.into()));
        self
    }

    /// Also runs kube-scheduler. The [`Finder`](crate::Finder) must have been asked for
    /// [`Program::Scheduler`].
    pub fn scheduler(mut self) -> Self {
        self.scheduler = true;
        self
    }

    /// Runs no etcd, and keeps the objects in one that other control planes with the same
    /// [`pki`](Self::pki) may share.
    ///
    /// Their controller-managers and schedulers elect leaders. To guard the data's Kubernetes
    /// version is then up to the caller: see
    /// [`KubernetesVersion::may_follow`](crate::KubernetesVersion::may_follow).
    pub fn external_etcd(mut self, etcd: &EtcdAccess) -> Self {
        self.has_own_etcd = false;
        self.flags.extend(
            etcd.api_server_flags()
                .map(|flag| (Program::ApiServer, flag)),
        );
        self.flag(Program::ControllerManager, "--leader-elect=true")
            .flag(Program::Scheduler, "--leader-elect=true")
    }

    /// Uses these keys, in place of those in the data folder or new ones.
    pub fn pki(mut self, pki: Pki) -> Self {
        self.pki = Some(pki);
        self
    }

    /// Has the API server's certificate cover a name besides the loopback ones.
    pub fn san(mut self, san: San) -> Self {
        self.sans.push(san);
        self
    }

    /// Puts the API server on this loopback port. By default a free one is picked at each start.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// How long each part may take to become ready: three minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Starts every part, and waits until the namespace `default` can take pods.
    pub async fn start(self) -> Result<ControlPlane, Error> {
        let prepared = tokio::task::spawn_blocking(move || self.prepare()).await;
        let cluster = prepared
            .map_err(io::Error::other)
            .doing(|| "prepare the data folder".into())??;
        cluster.start().await?;
        Ok(cluster)
    }

    /// Does all that blocks before the first process starts.
    fn prepare(self) -> Result<ControlPlane, Error> {
        let data = DataDir::open(&self.data_dir)?;
        if self.has_own_etcd {
            data.check_version(self.binaries.version())?;
        }
        let root = data.root();
        let ports = Ports::reserve(self.port)?;

        let parts = self.parts(root, &ports)?;

        let pki = match self.pki {
            Some(pki) => pki,
            None => Pki::stored_in(root)?.map_or_else(Pki::generate, Ok)?,
        };

        let admin = pki.install(&root.join("pki"), &self.sans)?;
        let url = format!("https://127.0.0.1:{}", ports.api.number());
        let kubeconfig = root.join(flags::KUBECONFIG);
        let ca_pem = pki.ca().certificate_pem();
        let text = crate::kubeconfig("kubeveil", &url, Some(&ca_pem), &admin);
        write_private(&kubeconfig, text)?;
        let controllers = pki.issue_controller_manager()?;
        let text = crate::kubeconfig("kubeveil", &url, Some(&ca_pem), &controllers);
        write_private(root.join(flags::CONTROLLERS_KUBECONFIG), text)?;
        if self.has_own_etcd {
            data.record_version(self.binaries.version())?;
            etcd::record_url(root, &ports)?;
        }

        let probe = Probe::new(&pki, &admin)?;
        Ok(ControlPlane {
            parts,
            binaries: self.binaries,
            pki,
            url,
            kubeconfig,
            probe,
            timeout: self.timeout,
            _ports: ports,
            data,
        })
    }

    /// The servers to run, with their command lines.
    fn parts(&self, root: &Path, ports: &Ports) -> Result<Vec<Part>, Error> {
        let servers = [
            self.has_own_etcd.then_some(Program::Etcd),
            Some(Program::ApiServer),
            Some(Program::ControllerManager),
            self.scheduler.then_some(Program::Scheduler),
        ];
        let mut parts = Vec::new();
        for program in servers.into_iter().flatten() {
            let path = self.binaries.path(program)?;
            let extra: Vec<_> = self
                .flags
                .iter()
                .filter(|(owner, _)| *owner == program)
                .map(|(_, flag)| flag.as_str())
                .collect();
            parts.push(Part::new(flags::launch(program, path, root, ports, &extra)));
        }
        Ok(parts)
    }
}
