//! nginx and HAProxy as plain pass-through proxies, with TLS and client certificates on both sides.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kubeveil_benches::{Client, Endpoint, JSON, Login};
use kubeveil_certs::{CertificateAuthority, ClientIdentity, Credential, write_private};
use kubeveil_control_plane::Port;
use tempfile::TempDir;

use crate::process::Child;

const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Rival {
    pub(super) name: &'static str,
    /// They come before the configuration file's path.
    flags: &'static [&'static str],
    configuration: &'static str,
}

pub(super) const RIVALS: [Rival; 2] = [
    Rival {
        name: "nginx",
        flags: &["-e", "stderr", "-c"],
        configuration: include_str!("../../../../rivals/nginx.conf"),
    },
    Rival {
        name: "haproxy",
        flags: &["-db", "-f"],
        configuration: include_str!("../../../../rivals/haproxy.cfg"),
    },
];

pub(super) struct Running {
    pub(super) endpoint: Endpoint,
    pub(super) child: Child,
    _port: Port,
    _folder: TempDir,
}

impl Rival {
    pub(super) fn program(&self) -> Result<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
        let found = folders
            .map(|folder| folder.join(self.name))
            .find(|program| program.is_file());
        found.with_context(|| {
            format!(
                "{0} is not on PATH; on Debian, run `apt-get install {0}`",
                self.name
            )
        })
    }

    pub(super) async fn start(&self, upstream: &Endpoint, workers: usize) -> Result<Running> {
        let folder = tempfile::tempdir()?;
        let port = Port::reserve()?;
        let ca = CertificateAuthority::generate(self.name)?;
        let caller = ca.issue_client(&ClientIdentity::new("admin", ["admins"]), LIFETIME)?;
        // The configuration always names a certificate. The API server tries the token if it does
        // not know it.
        let (upstream_login, authorization) = match &upstream.login {
            Login::Certificate(own) => (own, String::new()),
            Login::Token(token) => (&caller, format!("Bearer {token}")),
        };
        let folder_name = folder.path().to_string_lossy();
        let values = [
            ("@WORKERS@", &*workers.to_string()),
            ("@DIR@", &folder_name),
            ("@PORT@", &port.number().to_string()),
            ("@UPSTREAM@", &upstream.authority()),
            ("@UPSTREAM_NAME@", certified_name(&upstream.host)),
            ("@AUTHORIZATION@", &authorization),
        ];
        let mut configuration = self.configuration.to_owned();
        for (placeholder, value) in values {
            let is_plain = value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || " +-./:=[]_~".contains(c));
            ensure!(
                is_plain,
                "the value for {placeholder} has a character that {} would take for syntax",
                self.name
            );
            configuration = configuration.replace(placeholder, value);
        }
        let with_key = |own: &Credential| own.certificate_pem() + &own.key_pem();
        for (name, contents) in [
            ("configuration", configuration),
            ("serving.pem", with_key(&ca.issue_serving(&[], LIFETIME)?)),
            ("client-ca.pem", ca.certificate_pem()),
            ("upstream-ca.pem", upstream.ca_pem.clone()),
            ("upstream-login.pem", with_key(upstream_login)),
        ] {
            write_private(folder.path().join(name), contents)?;
        }

        let mut command = Child::command(self.program()?);
        command
            .args(self.flags)
            .arg(folder.path().join("configuration"));
        let mut child = Child::spawn(self.name, &mut command, folder.path())?;
        let url = format!("https://127.0.0.1:{}", port.number());
        let endpoint = Endpoint::new(&url, ca.certificate_pem(), Login::Certificate(caller))?;
        child
            .wait_until(async || Client::connect(&endpoint).await?.get("/api", JSON).await)
            .await?;
        Ok(Running {
            endpoint,
            child,
            _port: port,
            _folder: folder,
        })
    }
}

/// Neither proxy checks an IP address against a certificate, so they get a name that it has too.
fn certified_name(host: &str) -> &str {
    match host.parse::<std::net::IpAddr>() {
        Ok(address) if address.is_loopback() => "localhost",
        Ok(_) => "kubernetes",
        Err(_) => host,
    }
}
