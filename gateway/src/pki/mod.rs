//! The gateway's keys: its CA, the rotation of that CA, and the certificate that it serves.

mod expiry;
pub(crate) mod files;
mod keeper;
mod listener;
pub(crate) mod secret;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use aws_lc_rs::digest::{SHA256, digest};
use kubeveil_certs::{CertificateAuthority, TrustBundle};

pub(crate) use self::keeper::{Keeper, ServingOptions};
pub(crate) use self::listener::ListenerTls;

/// The key with which every replica seals continue tokens.
pub(crate) type SealKey = [u8; 32];

/// What the Secret `kubeveil-ca` holds.
///
/// A rotation has two steps. After the first, new kubeconfigs come from the new CA and trust both, while the
/// gateway still shows a certificate of the old one and accepts the clients of both. The second drops the old CA.
#[derive(Clone, PartialEq)]
pub(crate) struct Keys {
    /// Signs client certificates.
    pub(crate) signing: CertificateAuthority,
    /// During a rotation, the CA that all kubeconfigs in use trust.
    pub(crate) previous: Option<CertificateAuthority>,
    /// Whose client certificates are accepted.
    pub(crate) trusted: TrustBundle,
    /// The fingerprints of the CAs that rotations have dropped.
    retired: BTreeSet<String>,
    pub(crate) seal_key: SealKey,
}

/// A CA may have been dropped because its key leaked, so none comes back.
#[derive(Debug, thiserror::Error)]
#[error("{0} was retired by an earlier rotation, and is never trusted again; bring a new CA")]
pub(crate) struct Retired(String);

impl Keys {
    fn new(signing: CertificateAuthority) -> Result<Self> {
        Ok(Self {
            trusted: signing.trust_bundle(),
            signing,
            previous: None,
            retired: BTreeSet::new(),
            seal_key: random_seal_key()?,
        })
    }

    /// The CA of the serving certificate.
    pub(crate) fn serving_ca(&self) -> &CertificateAuthority {
        let is_valid = |ca: &&CertificateAuthority| ca.info().not_after > std::time::SystemTime::now();
        self.previous.as_ref().filter(is_valid).unwrap_or(&self.signing)
    }

    /// What a new kubeconfig must trust, to work both now and after the rotation.
    pub(crate) fn server_trust_pem(&self) -> String {
        self.previous.iter().chain([&self.signing]).map(CertificateAuthority::certificate_pem).collect()
    }

    pub(crate) fn trusts(&self, ca: &CertificateAuthority) -> bool {
        ca.trust_bundle()
            .certificates()
            .iter()
            .all(|certificate| self.trusted.certificates().contains(certificate))
    }

    fn refuse_retired(&self, ca: &CertificateAuthority) -> Result<(), Retired> {
        if self.retired.is_disjoint(&fingerprints(&ca.trust_bundle())) {
            return Ok(());
        }
        Err(Retired(ca.info().subject.clone()))
    }

    pub(crate) fn start_rotation(&mut self, next: CertificateAuthority) -> Result<()> {
        self.refuse_retired(&next)?;
        self.trusted.extend(&next.trust_bundle());
        let old = std::mem::replace(&mut self.signing, next);
        self.previous.get_or_insert(old);
        Ok(())
    }

    pub(crate) fn finish_rotation(&mut self) -> Result<()> {
        if self.previous.take().is_none() {
            bail!("no rotation is under way; begin one with `kubeveil certs rotate-ca start`");
        }
        let before = std::mem::replace(&mut self.trusted, self.signing.trust_bundle());
        self.retired.extend(&fingerprints(&before) - &fingerprints(&self.trusted));
        Ok(())
    }
}

/// A new CA. Its name differs from that of earlier ones, which may stand beside it in a bundle.
pub(crate) fn generate_ca() -> Result<CertificateAuthority> {
    Ok(CertificateAuthority::generate(&format!(
        "kubeveil-ca@{}",
        k8s_openapi::jiff::Timestamp::now().as_millisecond()
    ))?)
}

/// The SHA-256 of each certificate, in hexadecimal.
fn fingerprints(bundle: &TrustBundle) -> BTreeSet<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    bundle.certificates().iter().map(|der| hex(digest(&SHA256, der).as_ref())).collect()
}

fn random_seal_key() -> Result<SealKey> {
    let mut key = SealKey::default();
    kubeveil_certs::crypto_provider()
        .secure_random
        .fill(&mut key)
        .map_err(|_| anyhow!("the system gives no random bytes"))?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_that_changes_twice_in_one_rotation_locks_nobody_out() {
        let [first, second, third] = [(); 3].map(|()| generate_ca().unwrap());
        let mut keys = Keys::new(first.clone()).unwrap();
        keys.start_rotation(second.clone()).unwrap();
        keys.start_rotation(third.clone()).unwrap();
        assert_eq!((keys.serving_ca(), &keys.signing), (&first, &third));
        assert!(keys.trusts(&first) && keys.trusts(&second) && keys.trusts(&third));

        keys.finish_rotation().unwrap();
        assert_eq!(keys.serving_ca(), &third);
        assert!(!keys.trusts(&first) && !keys.trusts(&second));
        assert!(keys.finish_rotation().is_err());
    }
}
