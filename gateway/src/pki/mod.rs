//! The gateway's keys: its CA, the rotation of that CA, and the certificate that it serves.

mod issuer;
mod keeper;
mod listener;
pub(crate) mod secret;
mod service;

use anyhow::{Result, anyhow};
use kubeveil_certs::{Authorities, CertificateAuthority};

pub(crate) use self::issuer::{Issuer, Published};
pub(crate) use self::keeper::{Keeper, ServingOptions};
pub(crate) use self::listener::ListenerTls;
pub(crate) use self::service::{FrontService, ServiceOptions};

/// The key with which every replica seals continue tokens.
pub(crate) type SealKey = [u8; 32];

/// What the Secret `kubeveil-ca` holds.
#[derive(Clone, PartialEq)]
pub(crate) struct Keys {
    pub(crate) cas: Authorities,
    pub(crate) seal_key: SealKey,
}

impl Keys {
    fn new(signing: CertificateAuthority) -> Result<Self> {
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

pub(crate) fn generate_ca() -> Result<CertificateAuthority, kubeveil_certs::Error> {
    Authorities::generate_ca("kubeveil-ca")
}
