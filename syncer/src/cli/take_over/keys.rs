//! vcluster's Secret `NAME-certs`, which has the syncer's keys under the same names.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::TrustBundle;
use kubeveil_control_plane::Pki;
use kubeveil_controller::Json;
use serde_json::{Value, json};

use crate::{BoxError, credentials::text};

pub(super) struct OldKeys {
    pub(super) pki: Pki,
    /// What the Secret must gain. vcluster reads none of it.
    additions: BTreeMap<String, String>,
}

impl OldKeys {
    pub(super) fn new(secret: &Value) -> Result<Self, BoxError> {
        let mut files: BTreeMap<_, _> = secret
            .entries("data")
            .map(|(name, data)| (name.to_owned(), text(data)))
            .collect();
        let file = |name: &str| files.get(name).cloned().unwrap_or_default();

        // Any of these may be a bundle, whose first CA signs.
        let mut clients = TrustBundle::from_pem(file("ca.crt"))?;
        if files.contains_key("client-ca.crt") {
            clients.extend(&TrustBundle::from_pem(file("client-ca.crt"))?);
        }
        let mut additions = BTreeMap::from([("trusted.crt".to_owned(), clients.to_pem())]);
        // A vcluster that began with k3s has another CA for its server. That is what the syncer
        // has during a rotation: the previous CA signs the serving certificate.
        if files.contains_key("server-ca.key") && file("server-ca.key") != file("ca.key") {
            additions.insert("previous.crt".into(), file("server-ca.crt"));
            additions.insert("previous.key".into(), file("server-ca.key"));
        }

        files.extend(additions.clone());
        Ok(Self {
            pki: Pki::from_pems(&files)?,
            additions,
        })
    }

    /// Whether the kubeconfig in vcluster's Secret `vc-NAME` would trust the syncer.
    pub(super) fn fit(&self, exported: &Value) -> bool {
        let serving = self.pki.authorities().serving().trust_bundle();
        let trusted = TrustBundle::from_pem(text(exported.text("data.certificate-authority")));
        // One that skips the check names no CA.
        trusted.map_or(true, |trusted| trusted.overlaps(&serving))
    }

    /// The merge patch for the Secret.
    pub(super) fn patch(&self) -> Value {
        let data: BTreeMap<_, _> = self
            .additions
            .iter()
            .map(|(name, pem)| (name, STANDARD.encode(pem)))
            .collect();
        json!({"data": data})
    }
}
