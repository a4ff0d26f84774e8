//! A CA that can be replaced without locking anybody out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use crate::{CertificateAuthority, CertificateInfo, Error, TrustBundle, decode_text};

const PREVIOUS: &str = "previous";
const TRUSTED: &str = "trusted.crt";
const RETIRED: &str = "retired.sha256";

/// The CA that signs, and those that are still trusted.
///
/// A rotation has two steps. After the first, new client certificates come from the new CA, while
/// the server still shows a certificate of the old one and accepts the clients of both. The second
/// drops the old CA.
#[derive(Clone, Debug, PartialEq)]
pub struct Authorities {
    signing: CertificateAuthority,
    previous: Option<CertificateAuthority>,
    trusted: TrustBundle,
    /// The fingerprints of the CAs that rotations have dropped.
    retired: BTreeSet<String>,
}

impl Authorities {
    /// One CA, with no rotation under way.
    pub fn new(signing: CertificateAuthority) -> Self {
        Self {
            trusted: signing.trust_bundle(),
            signing,
            previous: None,
            retired: BTreeSet::new(),
        }
    }

    /// Makes a CA whose name starts with `stem`, and differs from those that may stand beside it in
    /// a bundle.
    pub fn generate_ca(stem: &str) -> Result<CertificateAuthority, Error> {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        CertificateAuthority::generate(&format!("{stem}@{}", now.as_millis()))
    }

    /// Signs client certificates.
    pub fn signing(&self) -> &CertificateAuthority {
        &self.signing
    }

    /// During a rotation, the CA that all clients trust.
    pub fn previous(&self) -> Option<&CertificateAuthority> {
        self.previous.as_ref()
    }

    /// Signs the serving certificate.
    pub fn serving(&self) -> &CertificateAuthority {
        self.previous
            .as_ref()
            .filter(|ca| ca.info().not_after > SystemTime::now())
            .unwrap_or(&self.signing)
    }

    /// Whose client certificates are accepted.
    pub fn trusted(&self) -> &TrustBundle {
        &self.trusted
    }

    /// What a new client must trust, to work both now and after the rotation.
    pub fn server_trust_pem(&self) -> String {
        self.previous
            .iter()
            .chain([&self.signing])
            .map(CertificateAuthority::certificate_pem)
            .collect()
    }

    /// Whether the clients of `ca` are accepted.
    pub fn trusts(&self, ca: &CertificateAuthority) -> bool {
        self.trusted.overlaps(&ca.trust_bundle())
    }

    /// Each trusted CA with its part: `signing CA`, `previous CA` or `trusted CA`.
    pub fn describe(&self) -> Result<Vec<(&'static str, CertificateInfo)>, Error> {
        let mut described = vec![("signing CA", self.signing.info().clone())];
        for certificate in self.trusted.certificates() {
            match CertificateInfo::from_der(certificate)? {
                info if info == *self.signing.info() => {}
                info if self.previous().is_some_and(|ca| *ca.info() == info) => {
                    described.push(("previous CA", info));
                }
                info => described.push(("trusted CA", info)),
            }
        }
        Ok(described)
    }

    /// The first step, as an operator takes it: never twice, and never to the CA in use.
    pub fn start_rotation(&mut self, next: CertificateAuthority) -> Result<(), Error> {
        if self.previous.is_some() {
            return Err(Error::Rotation(
                "a rotation is under way; end it with `certs rotate-ca finish`",
            ));
        }
        if !self.adopt(next)? {
            return Err(Error::Rotation("that CA is in use already"));
        }
        Ok(())
    }

    /// The first step, for a CA that something else renews: it joins a rotation that is under way.
    /// Returns whether `ca` was new.
    pub fn adopt(&mut self, ca: CertificateAuthority) -> Result<bool, Error> {
        if self.trusts(&ca) {
            return Ok(false);
        }
        if !self.retired.is_disjoint(&fingerprints(&ca.trust_bundle())) {
            return Err(Error::Retired(ca.info().subject.clone()));
        }
        self.trusted.extend(&ca.trust_bundle());
        let old = std::mem::replace(&mut self.signing, ca);
        // Within a rotation, the first CA stays the previous one: it is the one that all clients
        // trust.
        self.previous.get_or_insert(old);
        Ok(true)
    }

    /// The second step. A CA may have been dropped because its key leaked, so none comes back.
    pub fn finish_rotation(&mut self) -> Result<(), Error> {
        if self.previous.take().is_none() {
            return Err(Error::Rotation(
                "no rotation is under way; begin one with `certs rotate-ca start`",
            ));
        }
        let before = std::mem::replace(&mut self.trusted, self.signing.trust_bundle());
        self.retired
            .extend(&fingerprints(&before) - &fingerprints(&self.trusted));
        Ok(())
    }

    /// As the files of a Secret: `STEM.crt` and `STEM.key` for the signing CA, `previous.crt` and
    /// `previous.key`, which are empty outside a rotation, `trusted.crt` and `retired.sha256`.
    pub fn to_files(&self, stem: &str) -> BTreeMap<String, String> {
        let retired = self
            .retired
            .iter()
            .map(|fingerprint| format!("{fingerprint}\n"))
            .collect();
        let mut files = BTreeMap::from([
            (TRUSTED.into(), self.trusted.to_pem()),
            (RETIRED.into(), retired),
        ]);

        for (stem, ca) in [(stem, Some(&self.signing)), (PREVIOUS, self.previous())] {
            let certificate = ca.map(CertificateAuthority::certificate_pem);
            let key = ca.map(CertificateAuthority::key_pem);
            files.insert(format!("{stem}.crt"), certificate.unwrap_or_default());
            files.insert(format!("{stem}.key"), key.unwrap_or_default());
        }
        files
    }

    /// Reads what [`to_files`](Self::to_files) gave. Only the signing CA is required.
    pub fn from_files<'a>(
        stem: &str,
        file: impl Fn(&str) -> Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        let file = |name: &str| file(name).filter(|bytes| !bytes.trim_ascii().is_empty());
        let required =
            |name: String| file(&name).ok_or_else(|| Error::in_file(&name, "it is missing"));
        let ca = |stem: &str| {
            let certificate = required(format!("{stem}.crt"))?;
            let key = required(format!("{stem}.key"))?;
            CertificateAuthority::from_pem(certificate, key)
                .map_err(|cause| Error::in_file(format!("{stem}.crt"), cause))
        };

        let mut authorities = Self::new(ca(stem)?);
        authorities.previous = file("previous.crt").map(|_| ca(PREVIOUS)).transpose()?;
        if let Some(pem) = file(TRUSTED) {
            authorities.trusted =
                TrustBundle::from_pem(pem).map_err(|cause| Error::in_file(TRUSTED, cause))?;
            authorities
                .trusted
                .extend(&authorities.signing.trust_bundle());
        }

        let retired = decode_text(file(RETIRED).unwrap_or_default())
            .map_err(|cause| Error::in_file(RETIRED, cause))?;
        authorities.retired = retired
            .split_whitespace()
            .map(str::to_ascii_lowercase)
            .collect();
        Ok(authorities)
    }
}

/// The SHA-256 of each certificate, in hexadecimal.
fn fingerprints(bundle: &TrustBundle) -> BTreeSet<String> {
    let hex = |bytes: &[u8]| {
        bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    bundle
        .certificates()
        .iter()
        .map(|der| hex(&Sha256::digest(der)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored_and_read(authorities: &Authorities) -> Authorities {
        let files = authorities.to_files("ca");
        Authorities::from_files("ca", |name| files.get(name).map(String::as_bytes)).unwrap()
    }

    #[test]
    fn a_ca_that_changes_twice_in_one_rotation_locks_nobody_out() {
        let [first, second, third] =
            ["1", "2", "3"].map(|name| Authorities::generate_ca(name).unwrap());
        let mut cas = Authorities::new(first.clone());
        assert!(cas.start_rotation(first.clone()).is_err());
        cas.start_rotation(second.clone()).unwrap();
        assert!(cas.start_rotation(third.clone()).is_err());
        assert!(cas.adopt(third.clone()).unwrap());
        assert_eq!((cas.serving(), cas.signing()), (&first, &third));
        assert!(cas.trusts(&first) && cas.trusts(&second) && cas.trusts(&third));
        assert_eq!(stored_and_read(&cas), cas);

        cas.finish_rotation().unwrap();
        assert_eq!(cas.serving(), &third);
        assert!(!cas.trusts(&first) && !cas.trusts(&second));
        assert!(cas.finish_rotation().is_err());
        assert!(matches!(
            stored_and_read(&cas).adopt(first),
            Err(Error::Retired(_))
        ));
    }
}
