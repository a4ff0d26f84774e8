//! Sets of trusted authorities, and certificates as PEM.

use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::{CertificateInfo, Error, decode_text};

/// Certificate authorities that are trusted: at least one, each listed once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustBundle(Vec<CertificateDer<'static>>);

impl TrustBundle {
    /// Reads every certificate in `pem`.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let mut bundle = Self(Vec::new());
        bundle.extend(&Self(decode_certificates(pem.as_ref())?));
        Ok(bundle)
    }

    pub(crate) fn of(certificate: CertificateDer<'static>) -> Self {
        Self(vec![certificate])
    }

    /// Trusts the authorities of `other` as well.
    pub fn extend(&mut self, other: &Self) {
        for certificate in &other.0 {
            if !self.0.contains(certificate) {
                self.0.push(certificate.clone());
            }
        }
    }

    /// Whether an authority is in both bundles.
    pub fn overlaps(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .any(|certificate| self.0.contains(certificate))
    }

    /// The certificates, in the order in which they were added.
    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.0
    }

    /// The certificates as PEM.
    pub fn to_pem(&self) -> String {
        encode_certificates(&self.0)
    }
}

/// From a string of PEM.
impl<'de> Deserialize<'de> for TrustBundle {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Pem;

        impl Visitor<'_> for Pem {
            type Value = TrustBundle;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("certificates as PEM")
            }

            fn visit_str<E: de::Error>(self, pem: &str) -> Result<TrustBundle, E> {
                TrustBundle::from_pem(pem).map_err(E::custom)
            }
        }

        input.deserialize_string(Pem)
    }
}

/// At least one certificate, each of them well formed.
pub(crate) fn decode_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found_none =
        || Error::certificate("found no -----BEGIN CERTIFICATE----- block in ASCII or UTF-8");
    let pem = decode_text(pem).map_err(|_| found_none())?;

    // The parser's own error could quote a line of a key that is in the same file.
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| Error::certificate("its PEM is damaged or cut short"))?;
    if certificates.is_empty() {
        return Err(found_none());
    }

    for certificate in &certificates {
        CertificateInfo::from_der(certificate)?;
    }
    Ok(certificates)
}

pub(crate) fn encode_certificates(certificates: &[CertificateDer<'_>]) -> String {
    certificates
        .iter()
        .map(|certificate| encode("CERTIFICATE", certificate))
        .collect()
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}
