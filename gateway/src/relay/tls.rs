//! Verifies a tenant's webhook as an API server would.

use std::sync::Arc;

use kubeveil_certs::{TrustBundle, crypto_provider};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::model::webhook::{Place, Target};

/// Go also takes a certificate that is itself in the bundle, though it says that it is a CA. Charts
/// rely on that.
#[derive(Debug)]
struct InBundle {
    bundle: TrustBundle,
    by_issuer: Arc<WebPkiServerVerifier>,
}

pub(super) fn config(target: &Target) -> Result<ClientConfig, String> {
    let verifier: Arc<dyn ServerCertVerifier> = match (&target.place, &target.ca_bundle[..]) {
        (Place::Service { .. }, []) => return Err("its caBundle is empty".into()),
        (Place::Host { .. }, []) => Arc::new(
            rustls_platform_verifier::Verifier::new(crypto_provider())
                .map_err(|cause| cause.to_string())?,
        ),
        (_, pem) => Arc::new(
            InBundle::new(pem).map_err(|cause| format!("its caBundle is unusable: {cause}"))?,
        ),
    };
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| cause.to_string())?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

impl InBundle {
    fn new(pem: &[u8]) -> anyhow::Result<Self> {
        let bundle = TrustBundle::from_pem(pem)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.certificates().iter().cloned());
        let by_issuer =
            WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build()?;
        Ok(Self { bundle, by_issuer })
    }
}

impl ServerCertVerifier for InBundle {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .by_issuer
            .verify_server_cert(own, intermediates, name, ocsp, now)
        {
            // The dates are checked before the use, and have errors of their own.
            Err(Error::InvalidCertificate(rustls::CertificateError::Other(_)))
                if self.bundle.certificates().contains(own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer
            .verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer
            .verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_issuer.supported_verify_schemes()
    }
}
