//! The keys that identify a cluster, and the certificates that its parts get at each start.

use std::{collections::BTreeMap, fmt, io::ErrorKind, path::Path, sync::Arc, time::Duration};

use kubeveil_certs::{
    Authorities, CertificateAuthority, ClientIdentity, Credential, San, SigningKeyPair, read_text,
    write_private,
};

use crate::{Error, error::Doing};

/// The parts' certificates lie beside the keys that sign them, so a short life would protect
/// nothing.
const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// One file, so that a crash cannot leave half of the keys.
const KEYS_FILE: &str = "keys.json";

/// The long-lived keys of a cluster. Control planes that share them accept the same certificates
/// and tokens.
#[derive(Clone)]
pub struct Pki {
    authorities: Authorities,
    front_proxy_ca: CertificateAuthority,
    token_key: Arc<SigningKeyPair>,
}

impl Pki {
    /// The common name that a front proxy's certificate must have.
    pub const FRONT_PROXY_USER: &str = "front-proxy-client";

    /// Makes new keys.
    pub fn generate() -> Result<Self, Error> {
        Ok(Self {
            authorities: Authorities::new(CertificateAuthority::generate("kubernetes")?),
            front_proxy_ca: CertificateAuthority::generate("front-proxy-ca")?,
            token_key: Arc::new(SigningKeyPair::generate()?),
        })
    }

    /// Reads what [`to_pems`](Self::to_pems) gave.
    pub fn from_pems(pems: &BTreeMap<String, String>) -> Result<Self, Error> {
        let pem = |name: &str| {
            pems.get(name).ok_or_else(|| Error::Damaged {
                what: "the set of keys".into(),
                cause: format!("{name} is missing").into(),
            })
        };

        Ok(Self {
            authorities: Authorities::from_files("ca", |name| {
                pems.get(name).map(String::as_bytes)
            })?,
            front_proxy_ca: CertificateAuthority::from_pem(
                pem("front-proxy-ca.crt")?,
                pem("front-proxy-ca.key")?,
            )?,
            token_key: Arc::new(SigningKeyPair::from_pem(pem("sa.key")?)?),
        })
    }

    /// Every key and certificate as PEM, under kubeadm's file names: fit to be the data of a
    /// Secret.
    pub fn to_pems(&self) -> BTreeMap<String, String> {
        let pems = [
            ("front-proxy-ca.crt", self.front_proxy_ca.certificate_pem()),
            ("front-proxy-ca.key", self.front_proxy_ca.key_pem()),
            ("sa.key", self.token_key.private_pem()),
            ("sa.pub", self.token_key.public_pem()),
        ];
        pems.into_iter()
            .map(|(name, pem)| (name.to_owned(), pem))
            .chain(self.authorities.to_files("ca"))
            .collect()
    }

    /// The keys that the control plane in this data folder last ran with, if one has.
    pub fn stored_in(data_dir: &Path) -> Result<Option<Self>, Error> {
        let path = data_dir.join("pki").join(KEYS_FILE);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.doing(|| format!("read {}", path.display()))?,
        };

        let damaged = |cause| Error::Damaged {
            what: path.display().to_string(),
            cause,
        };

        let pems = serde_json::from_str(&text);
        // serde's own message could quote a key.
        let pems = pems.map_err(|error| {
            damaged(format!("line {} is not the expected JSON", error.line()).into())
        })?;

        Self::from_pems(&pems)
            .map(Some)
            .map_err(|error| damaged(error.into()))
    }

    /// Signs the API server's certificate, and those of its clients.
    pub fn ca(&self) -> &CertificateAuthority {
        self.authorities.signing()
    }

    /// That CA, with those that a rotation leaves trusted.
    pub fn authorities(&self) -> &Authorities {
        &self.authorities
    }

    /// The same keys, with other CAs.
    #[must_use]
    pub fn with_authorities(self, authorities: Authorities) -> Self {
        Self {
            authorities,
            ..self
        }
    }

    /// Signs the certificates of proxies, whose `X-Remote-*` headers the API server believes.
    pub fn front_proxy_ca(&self) -> &CertificateAuthority {
        &self.front_proxy_ca
    }

    /// Issues a certificate with every right in the cluster.
    pub fn issue_admin(&self, lifetime: Duration) -> Result<Credential, Error> {
        Ok(self.ca().issue_client(
            &ClientIdentity::new("kubernetes-admin", ["system:masters"]),
            lifetime,
        )?)
    }

    /// Admission tells the controller-manager from an admin by its usual name.
    pub(crate) fn issue_controller_manager(&self) -> Result<Credential, Error> {
        let identity = ClientIdentity::new("system:kube-controller-manager", ["system:masters"]);
        Ok(self.ca().issue_client(&identity, LIFETIME)?)
    }

    /// Issues a front proxy's certificate.
    pub fn issue_front_proxy(&self, lifetime: Duration) -> Result<Credential, Error> {
        Ok(self.front_proxy_ca.issue_client(
            &ClientIdentity::new(Self::FRONT_PROXY_USER, [""; 0]),
            lifetime,
        )?)
    }

    /// Stores the keys, and writes the controller-manager's CA files. Returns whether anything has
    /// changed.
    pub(crate) fn publish(&self, folder: &Path) -> Result<bool, Error> {
        let path = folder.join(KEYS_FILE);
        let keys = serde_json::json!(self.to_pems()).to_string();
        let files = [
            // What pods trust.
            ("root.crt", self.authorities.server_trust_pem()),
            // The controller-manager takes no chain.
            ("signer.crt", self.ca().trust_bundle().to_pem()),
            ("signer.key", self.ca().key_pem()),
        ];
        let is_there = |path: &Path, text: &str| read_text(path).is_ok_and(|stored| stored == text);
        let are_files_there = || {
            files
                .iter()
                .all(|(name, pem)| is_there(&folder.join(name), pem))
        };

        if is_there(&path, &keys) && are_files_there() {
            return Ok(false);
        }

        for (name, pem) in &files {
            write_private(folder.join(name), pem)?;
        }
        write_private(path, keys)?;
        Ok(true)
    }

    /// Writes the files that the flags name, and returns the admin's certificate.
    pub(crate) fn install(&self, folder: &Path, sans: &[San]) -> Result<Credential, Error> {
        self.publish(folder)?;
        let mut pems = self.to_pems();

        // Anyone on the machine can reach loopback, so etcd too asks for a certificate. Its own CA
        // keeps out the cluster's users, and nothing outside this run needs it.
        let etcd_ca = CertificateAuthority::generate("etcd-ca")?;
        pems.insert("etcd-ca.crt".into(), etcd_ca.certificate_pem());
        let api_server = ClientIdentity::new("kube-apiserver", [""; 0]);
        for (name, credential) in [
            ("etcd", etcd_ca.issue_serving(&[], LIFETIME)?),
            ("apiserver", self.ca().issue_serving(sans, LIFETIME)?),
            (
                "apiserver-etcd-client",
                etcd_ca.issue_client(&api_server, LIFETIME)?,
            ),
            (
                "apiserver-kubelet-client",
                self.ca().issue_client(&api_server, LIFETIME)?,
            ),
            ("front-proxy-client", self.issue_front_proxy(LIFETIME)?),
        ] {
            pems.insert(format!("{name}.crt"), credential.certificate_pem());
            pems.insert(format!("{name}.key"), credential.key_pem());
        }

        for (name, pem) in &pems {
            write_private(folder.join(name), pem)?;
        }
        self.issue_admin(LIFETIME)
    }
}

impl fmt::Debug for Pki {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pki")
            .field("ca", self.ca())
            .finish_non_exhaustive()
    }
}
