//! The keys that all replicas share.

use anyhow::{Result, anyhow};
use kubeveil_certs::{Authorities, CertificateAuthority};

/// The key with which every replica seals continue tokens.
pub(crate) type SealKey = [u8; 32];

/// What the Secret `kubeveil-ca` holds.
#[derive(Clone, PartialEq)]
pub(crate) struct Keys {
    pub(crate) cas: Authorities,
    pub(crate) seal_key: SealKey,
}

impl Keys {
    pub(super) fn new(signing: CertificateAuthority) -> Result<Self> {
        let mut seal_key = SealKey::default();
        let filled = kubeveil_certs::crypto_provider()
            .secure_random
            .fill(&mut seal_key);
        filled.map_err(|_| anyhow!("the system gives no random bytes"))?;
        Ok(Self {
            cas: Authorities::new(signing),
            seal_key,
        })
    }
}
