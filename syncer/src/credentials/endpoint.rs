//! The host Secret `vc-NAME`: the admin's kubeconfig, and what is needed to write those of others.

use std::time::SystemTime;

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{CertificateInfo, Credential, San};
use kubeveil_controller::{Json, Key};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Keys, secret::text};
use crate::{
    Error, Names,
    context::{Cluster, Context},
    error::Doing,
    options::ServerUrl,
    resources::SECRETS,
};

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
    pub(crate) async fn load(host: &Cluster, names: &Names) -> Result<Self, Error> {
        let action = format!("read the host Secret {}", key(names));
        let secret = host.api(&SECRETS).get(&key(names)).await.doing(&action)?;
        let secret = secret
            .ok_or("there is none; start the syncer first")
            .doing(&action)?;
        serde_json::from_str(&text(secret.text("data.endpoint"))).doing(action)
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
        let trust = if self.is_provided_for(&server.host) {
            self.provided_ca.clone()
        } else {
            Some(keys.cas().server_trust_pem())
        };
        kubeveil_control_plane::kubeconfig(name, &server.url, trust.as_deref(), user)
    }

    pub(crate) async fn store(
        &self,
        context: &Context,
        admin_kubeconfig: &str,
    ) -> Result<(), Error> {
        let api = context.host.api(&SECRETS);
        let key = key(&context.names);
        let action = format!("write the host Secret {key}");
        let mut secret = api
            .get(&key)
            .await
            .doing(&action)?
            .unwrap_or_else(|| context.owner.owned(&key));
        secret.set("data.config", STANDARD.encode(admin_kubeconfig));
        secret.set("data.endpoint", STANDARD.encode(json!(self).to_string()));

        match api.save(&secret).await {
            // Another replica has just written the like.
            Err(error) if error.code() == Some(409) => Ok(()),
            saved => saved.map(drop).doing(action),
        }
    }
}

fn key(names: &Names) -> Key {
    names.on_host(format!("vc-{}", names.cluster))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let served = json!({"sans": ["vc1.test"], "expires": "2027-01-01T00:00:00Z"});
        let stored = json!({
            "url": "https://vc1.test",
            "own": served,
            "provided": served,
            "providedCa": "PEM",
        });
        assert_eq!(
            json!(serde_json::from_value::<Endpoint>(stored.clone()).unwrap()),
            stored
        );
    }
}
