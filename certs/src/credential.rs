//! Private keys: with their certificate chain, or bare.

use std::fmt;
use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer, ServerName};

use crate::bundle::{decode_certificates, encode, encode_certificates};
use crate::{CertificateInfo, Error, crypto_provider, decode_text};

/// A certificate chain, leaf first, with the leaf's private key. The two are known to match.
#[derive(Clone)]
pub struct Credential {
    certified: Arc<CertifiedKey>,
    key: Arc<PrivateKeyDer<'static>>,
    info: CertificateInfo,
}

impl Credential {
    /// Reads a chain, and a PKCS#8, PKCS#1 or SEC1 key without a passphrase.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, Error> {
        let chain = decode_certificates(chain.as_ref())?;
        Self::new(chain, decode_key(key.as_ref())?)
    }

    pub(crate) fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, Error> {
        let leaf = chain
            .first()
            .ok_or_else(|| Error::certificate("empty chain"))?;
        let info = CertificateInfo::from_der(leaf)?;
        let certified = CertifiedKey::from_der(chain, key.clone_key(), &crypto_provider())
            .map_err(unusable_key)?;
        Ok(Self {
            certified: Arc::new(certified),
            key: Arc::new(key),
            info,
        })
    }

    /// The certificates, leaf first.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.certified.cert
    }

    /// The private key.
    pub fn key(&self) -> &PrivateKeyDer<'static> {
        &self.key
    }

    /// The leaf's names and validity.
    pub fn info(&self) -> &CertificateInfo {
        &self.info
    }

    /// Whether a client would accept it for this DNS name or IP address.
    pub fn covers(&self, host: &str) -> bool {
        let name = ServerName::try_from(host);
        let leaf = ParsedCertificate::try_from(&self.chain()[0]);
        matches!((name, leaf), (Ok(name), Ok(leaf)) if verify_server_name(&leaf, &name).is_ok())
    }

    /// The chain as PEM.
    pub fn certificate_pem(&self) -> String {
        encode_certificates(self.chain())
    }

    /// The private key as PEM. Store it with [`write_private`](crate::write_private).
    pub fn key_pem(&self) -> String {
        encode_key(&self.key)
    }

    pub(crate) fn certified_key(&self) -> Arc<CertifiedKey> {
        self.certified.clone()
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.chain() == other.chain()
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential")
            .field("info", &self.info)
            .finish_non_exhaustive()
    }
}

/// A bare key pair, such as the API server needs to sign service-account tokens.
#[derive(Debug)]
pub struct SigningKeyPair(rcgen::KeyPair);

impl SigningKeyPair {
    /// Makes a P-256 pair.
    pub fn generate() -> Result<Self, Error> {
        generate_key().map(Self)
    }

    /// Reads what [`private_pem`](Self::private_pem) wrote.
    pub fn from_pem(private_pem: &str) -> Result<Self, Error> {
        rcgen::KeyPair::from_pem(private_pem)
            .map(Self)
            .map_err(|error| Error::Key(error.to_string()))
    }

    /// The private key as PEM, in the encoding in which it was read.
    pub fn private_pem(&self) -> String {
        // rcgen would call every encoding PKCS#8.
        PrivateKeyDer::try_from(self.0.serialized_der())
            .map_or_else(|_| self.0.serialize_pem(), |key| encode_key(&key))
    }

    /// The public key, as `PUBLIC KEY` PEM.
    pub fn public_pem(&self) -> String {
        self.0.public_key_pem()
    }
}

fn decode_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    let found_none =
        || Error::Key("found no whole PKCS#8, PKCS#1 or SEC1 key without a passphrase".into());
    let pem = decode_text(pem).map_err(|_| found_none())?;
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| found_none())
}

fn unusable_key(error: rustls::Error) -> Error {
    Error::Key(match error {
        rustls::Error::InconsistentKeys(_) => "it does not belong to the first certificate".into(),
        other => other.to_string(),
    })
}

fn encode_key(key: &PrivateKeyDer<'_>) -> String {
    let label = match key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    encode(label, key.secret_der())
}

pub(crate) fn generate_key() -> Result<rcgen::KeyPair, Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::issue)
}
