//! The TLS settings for an upstream, as its kubeconfig gives them.

use std::sync::Arc;

use kubeveil_certs::{Credential, TrustBundle, crypto_provider};
use rustls::client::danger::ServerCertVerifier;
use rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use super::credentials::TlsFiles;
use super::unverified::AnyCertificate;
use crate::Error;
use crate::error::BoxError;

pub(super) struct Tls {
    pub(super) name: ServerName<'static>,
    /// Offers HTTP/1.1 alone, for calls and upgrades.
    pub(super) http1: Arc<ClientConfig>,
    /// Offers HTTP/2 first, for watches.
    pub(super) either_version: Arc<ClientConfig>,
}

impl Tls {
    pub(super) fn new(
        config: &kube::Config,
        files: &TlsFiles,
        with_certificate: bool,
    ) -> Result<Self, Error> {
        let host = config
            .tls_server_name
            .as_deref()
            .or(config.cluster_url.host())
            .unwrap_or_default();
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .map_err(|cause| Error::kubeconfig("its server's name", cause))?;
        let verifier = verifier(config, files)
            .map_err(|cause| Error::kubeconfig("its certificate authority", cause))?;
        let builder = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::kubeconfig("TLS", cause))?
            .dangerous()
            .with_custom_certificate_verifier(verifier);

        let mut http1 = match &files.certificate_and_key {
            Some((chain, key)) if with_certificate => with_client_certificate(builder, chain, key)
                .map_err(|cause| Error::kubeconfig("its client certificate", cause))?,
            _ => builder.with_no_client_auth(),
        };

        http1.alpn_protocols = vec![b"http/1.1".to_vec()];
        let mut either_version = http1.clone();
        either_version.alpn_protocols.insert(0, b"h2".to_vec());
        Ok(Self {
            name,
            http1: http1.into(),
            either_version: either_version.into(),
        })
    }
}

/// Trusts the kubeconfig's authorities, or the system's if it names none. A file goes before inline
/// data, since the file is read again when it changes.
fn verifier(
    config: &kube::Config,
    files: &TlsFiles,
) -> Result<Arc<dyn ServerCertVerifier>, BoxError> {
    if config.accept_invalid_certs {
        return Ok(Arc::new(AnyCertificate::new(&config.cluster_url)));
    }

    let authorities = match (&files.authorities, &config.root_cert) {
        (Some(pem), _) => TrustBundle::from_pem(pem)?.certificates().to_vec(),
        (None, Some(certificates)) => certificates
            .iter()
            .cloned()
            .map(CertificateDer::from)
            .collect(),
        (None, None) => {
            return Ok(Arc::new(rustls_platform_verifier::Verifier::new(
                crypto_provider(),
            )?));
        }
    };

    let mut roots = RootCertStore::empty();
    for authority in authorities {
        roots.add(authority)?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build()?)
}

fn with_client_certificate(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    chain: &[u8],
    key: &[u8],
) -> Result<ClientConfig, BoxError> {
    let own = Credential::from_pem(chain, key)?;
    Ok(builder.with_client_auth_cert(own.chain().to_vec(), own.key().clone_key())?)
}
