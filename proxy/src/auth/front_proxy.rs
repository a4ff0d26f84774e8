//! Callers whom a trusted proxy in front names in request headers.

use std::sync::Arc;

use kubeveil_certs::{TrustBundle, crypto_provider};
use rustls::Error::InvalidCertificate;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{CertificateError, RootCertStore};

use crate::{Credentials, Error, Status, User};

/// Request-header authentication: a proxy in front proves itself by certificate, and names the user
/// in `X-Remote-User`, `X-Remote-Group`, `X-Remote-Uid` and `X-Remote-Extra-*`.
///
/// The listener must trust its authorities too. Ask this before looking at the certificate
/// yourself, so that a front proxy's certificate never passes for a user's.
#[derive(Debug, Clone)]
pub struct FrontProxy {
    verifier: Arc<dyn ClientCertVerifier>,
    allowed_names: Vec<String>,
}

impl FrontProxy {
    /// Trusts certificates from `authorities` whose common name is in `allowed_names`, or any if
    /// that is empty.
    pub fn new(authorities: &TrustBundle, allowed_names: Vec<String>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in authorities.certificates() {
            roots
                .add(certificate.clone())
                .map_err(|cause| Error::Trust(cause.into()))?;
        }
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider()).build();
        Ok(Self {
            verifier: verifier.map_err(|cause| Error::Trust(cause.into()))?,
            allowed_names,
        })
    }

    /// The user that the front proxy names, or `None` if the peer's certificate is from another
    /// authority.
    pub fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Option<User>, Status> {
        let is_front_proxy = credentials
            .peer
            .is_front_proxy(&self.verifier, |chain| self.has_issued(chain))?;
        let Some(certificate) = credentials.certificate().filter(|_| is_front_proxy) else {
            return Ok(None);
        };

        let name = &certificate.identity.user;
        if !self.allowed_names.is_empty() && !self.allowed_names.contains(name) {
            return Err(Status::unauthorized(format!(
                "{name:?} is not an allowed front proxy"
            )));
        }

        let user = User::from_headers(credentials.headers, "x-remote-")?;
        user.map(Some)
            .ok_or_else(|| Status::unauthorized("the front proxy named no user"))
    }

    /// Whether the front proxies' authorities have issued this chain.
    fn has_issued(&self, chain: &[CertificateDer<'_>]) -> Result<bool, Status> {
        let Some((leaf, rest)) = chain.split_first() else {
            return Ok(false);
        };

        match self
            .verifier
            .verify_client_cert(leaf, rest, UnixTime::now())
        {
            Ok(_) => Ok(true),
            // An intermediate has expired since the handshake, so the chain's issuer is unknown.
            // To answer `false` would let a front proxy's certificate pass for a user's.
            Err(InvalidCertificate(
                CertificateError::Expired | CertificateError::ExpiredContext { .. },
            )) => Err(Status::unauthorized(
                "the client certificate's chain has expired",
            )),
            Err(_) => Ok(false),
        }
    }
}
