//! The host Secret `vc-NAME`: the admin's kubeconfig, and what is needed to write those of others.

use std::{collections::BTreeMap, time::SystemTime};

use kubeveil_certs::{CertificateInfo, Credential, San};
use kubeveil_controller::{Json, Key};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Keys, secret::text};
use crate::{Error, Names, context::Cluster, error::Doing, options::ServerUrl, resources::SECRETS};

pub(super) const CONFIG: &str = "config";
const CERTIFICATE: &str = "client-certificate";
const KEY: &str = "client-key";

/// What the syncer serves, under the key `endpoint`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Endpoint {
    pub(crate) url: String,
    pub(crate) own: Served,
    /// From `--tls-dir`.
    pub(crate) provided: Option<Served>,
    /// Its `ca.crt`. Without one, it is under the system's CAs.
    pub(crate) provided_ca: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Served {
    pub(crate) sans: Vec<String>,
    /// In RFC 3339.
    expires: String,
}

impl Served {
    pub(crate) fn of(certificate: &CertificateInfo) -> Self {
        let expires = humantime::format_rfc3339_seconds(certificate.not_after).to_string();
        Self {
            sans: certificate.sans.iter().map(San::to_string).collect(),
            expires,
        }
    }

    pub(crate) fn expires(&self) -> SystemTime {
        humantime::parse_rfc3339(&self.expires).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(crate) fn covers(&self, host: &San) -> bool {
        self.sans
            .iter()
            .filter_map(|san| san.parse::<San>().ok())
            .any(|san| san.covers(host))
    }
}

impl Endpoint {
    pub(super) const FILE: &str = "endpoint";

    pub(crate) fn key(names: &Names) -> Key {
        names.on_host(format!("vc-{}", names.cluster))
    }

    pub(crate) async fn load(host: &Cluster, names: &Names) -> Result<Self, Error> {
        let secret = read(host, names).await?;
        let action = format!("read the host Secret {}", Self::key(names));
        serde_json::from_str(&text(secret["data"].text(Self::FILE))).doing(action)
    }

    /// Whether a client that dials `host` is shown the provided certificate. One that dials an
    /// address names nothing.
    pub(crate) fn is_provided_for(&self, host: &San) -> bool {
        let is_name = host.to_string().parse::<std::net::IpAddr>().is_err();
        is_name
            && self
                .provided
                .as_ref()
                .is_some_and(|provided| provided.covers(host))
    }

    pub(crate) fn kubeconfig(
        &self,
        name: &str,
        server: &ServerUrl,
        keys: &Keys,
        user: &Credential,
    ) -> String {
        let trust = self.trust(server, keys);
        kubeveil_control_plane::kubeconfig(name, &server.url, trust.as_deref(), user)
    }

    /// A kubeconfig and its parts, under the keys at which tools expect them in vcluster's Secret.
    pub(super) fn files(
        &self,
        name: &str,
        server: &ServerUrl,
        keys: &Keys,
        user: &Credential,
    ) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            (CONFIG, self.kubeconfig(name, server, keys, user)),
            (
                "certificate-authority",
                self.trust(server, keys).unwrap_or_default(),
            ),
            (CERTIFICATE, user.certificate_pem()),
            (KEY, user.key_pem()),
        ])
    }

    /// `None` stands for the system's CAs.
    fn trust(&self, server: &ServerUrl, keys: &Keys) -> Option<String> {
        if self.is_provided_for(&server.host) {
            self.provided_ca.clone()
        } else {
            Some(keys.cas().server_trust_pem())
        }
    }
}

/// The admin's certificate, as the syncer last exported it.
pub(crate) async fn admin_credential(host: &Cluster, names: &Names) -> Result<Credential, Error> {
    let secret = read(host, names).await?;
    let file = |name: &str| text(secret["data"].text(name));
    let action = format!(
        "read the admin's certificate in {}; upgrade the syncer",
        Endpoint::key(names)
    );
    Credential::from_pem(file(CERTIFICATE), file(KEY)).doing(action)
}

async fn read(host: &Cluster, names: &Names) -> Result<Value, Error> {
    let key = Endpoint::key(names);
    let action = format!("read the host Secret {key}");
    let secret = host.api(&SECRETS).get(&key).await.doing(&action)?;
    secret
        .ok_or("there is none; start the syncer first")
        .doing(action)
}
