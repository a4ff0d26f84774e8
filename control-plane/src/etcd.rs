//! The way to an etcd, and a data folder's etcd without the rest of the control plane.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kubeveil_certs::{CertificateAuthority, ClientIdentity, read_text, write_private};

use crate::{
    Error, Program,
    child::{Child, Launch},
    data::DataDir,
    error::Doing,
    flags::{self, Ports},
};

/// In the data folder: where its etcd listens, for as long as the folder is locked.
const URL_FILE: &str = "etcd-url";
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// How to reach an etcd over TLS, and where in it a cluster's objects are.
#[derive(Clone, Debug)]
pub struct EtcdAccess {
    /// The members' URLs.
    pub servers: Vec<String>,
    /// The CAs that sign the members' certificates.
    pub ca_file: PathBuf,
    /// The client's certificate.
    pub cert_file: PathBuf,
    /// Its key.
    pub key_file: PathBuf,
    /// What the keys of all objects start with, without a final slash.
    pub prefix: String,
}

impl EtcdAccess {
    /// The etcd that was last started in this data folder, by any process.
    pub fn in_folder(data_dir: &Path) -> Result<Self, Error> {
        let file = data_dir.join(URL_FILE);
        let url = read_text(&file).doing(|| format!("read {}", file.display()))?;
        Ok(Self {
            servers: vec![url.trim().to_owned()],
            ca_file: data_dir.join("pki/etcd-ca.crt"),
            cert_file: data_dir.join("pki/apiserver-etcd-client.crt"),
            key_file: data_dir.join("pki/apiserver-etcd-client.key"),
            prefix: "/registry".into(),
        })
    }

    pub(crate) fn api_server_flags(&self) -> [String; 5] {
        [
            format!("--etcd-servers={}", self.servers.join(",")),
            format!("--etcd-cafile={}", self.ca_file.display()),
            format!("--etcd-certfile={}", self.cert_file.display()),
            format!("--etcd-keyfile={}", self.key_file.display()),
            format!("--etcd-prefix={}", self.prefix),
        ]
    }
}

pub(crate) fn record_url(root: &Path, ports: &Ports) -> Result<(), Error> {
    Ok(write_private(
        root.join(URL_FILE),
        format!("https://127.0.0.1:{}\n", ports.etcd.number()),
    )?)
}

/// A data folder's etcd, running alone. No control plane can start in that folder until this is
/// dropped.
#[derive(Debug)]
pub struct LoneEtcd {
    child: Child,
    launch: Launch,
    _ports: Ports,
    _data: DataDir,
}

impl LoneEtcd {
    /// Starts `program`, and does not wait for it to listen. [`EtcdAccess::in_folder`] then leads
    /// to it.
    ///
    /// It blocks for up to two seconds before it fails with [`Error::DataInUse`].
    pub fn start(program: &Path, data_dir: &Path) -> Result<Self, Error> {
        let data = DataDir::open(data_dir)?;
        let ports = Ports::reserve(None)?;
        let root = data.root();
        write_certificates(&root.join("pki"))?;
        record_url(root, &ports)?;
        let launch = flags::launch(Program::Etcd, program, root, &ports, &[]);
        Ok(Self {
            child: launch.spawn()?,
            launch,
            _ports: ports,
            _data: data,
        })
    }

    /// Fails, with the end of its log, if it has died.
    pub fn check(&mut self) -> Result<(), Error> {
        self.child.check(&self.launch)
    }
}

/// Makes a CA for this run alone, with a certificate for etcd and one for its client.
fn write_certificates(folder: &Path) -> Result<(), Error> {
    let ca = CertificateAuthority::generate("etcd-ca")?;
    write_private(folder.join("etcd-ca.crt"), ca.certificate_pem())?;

    let server = ca.issue_serving(&[], LIFETIME)?;
    let client = ca.issue_client(&ClientIdentity::new("kubeveil", [""; 0]), LIFETIME)?;
    for (name, credential) in [("etcd", server), ("apiserver-etcd-client", client)] {
        write_private(
            folder.join(format!("{name}.crt")),
            credential.certificate_pem(),
        )?;
        write_private(folder.join(format!("{name}.key")), credential.key_pem())?;
    }
    Ok(())
}
