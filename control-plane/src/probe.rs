//! Asks the API server whether it is ready.

use std::time::Duration;

use kubeveil_certs::Credential;
use ureq::{
    Agent,
    tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig},
};

use crate::{Error, Pki};

#[derive(Clone, Debug)]
pub(crate) struct Probe(Agent);

impl Probe {
    pub(crate) fn new(pki: &Pki, admin: &Credential) -> Result<Self, Error> {
        let damaged = |error: ureq::Error| Error::Damaged {
            what: "the admin's key".into(),
            // As text, since the parser's own error could hold a part of the key.
            cause: error.to_string().into(),
        };

        let key = PrivateKey::from_pem(admin.key_pem().as_bytes()).map_err(damaged)?;
        let chain: Vec<_> = admin
            .chain()
            .iter()
            .map(|der| Certificate::from_der(der).to_owned())
            .collect();
        let bundle = pki.ca().trust_bundle();
        let roots: Vec<_> = bundle
            .certificates()
            .iter()
            .map(|der| Certificate::from_der(der).to_owned())
            .collect();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(kubeveil_certs::crypto_provider())
            .root_certs(RootCerts::new_with_certs(&roots))
            .client_cert(Some(ClientCert::new_with_certs(&chain, key)));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_idle_connections(0)
            .timeout_global(Some(Duration::from_secs(3)));
        Ok(Self(config.build().into()))
    }

    /// Succeeds if a GET does, and otherwise says what happened.
    pub(crate) async fn get(&self, url: String) -> Result<(), String> {
        let agent = self.0.clone();
        let call = move || {
            agent
                .get(&url)
                .call()
                .map(drop)
                .map_err(|error| format!("{url}: {error}"))
        };
        tokio::task::spawn_blocking(call)
            .await
            .map_err(|error| error.to_string())?
    }
}
