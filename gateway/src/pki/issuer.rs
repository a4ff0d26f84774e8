//! What the rest of a running gateway needs of its certificates.

use std::sync::Arc;

use kubeveil_certs::San;
use tokio::sync::watch;

use super::keys::Keys;
use crate::host::record::{Endpoint, ServerTrust};

/// The [`Issuer`], as it changes.
pub(crate) type Published = watch::Receiver<Arc<Issuer>>;

#[derive(PartialEq)]
pub(crate) struct Issuer {
    pub(crate) keys: Keys,
    pub(crate) endpoint: Endpoint,
}

impl Issuer {
    pub(crate) fn serves_its_own_certificate(&self) -> bool {
        self.endpoint.trust == ServerTrust::Gateway
    }

    /// The CAs for a client that dials `host`, or `None` for those of its system. A name that the
    /// operator's certificate lacks gets one of ours.
    pub(crate) fn trust_for(&self, host: &San) -> Option<&str> {
        let Endpoint { trust, ca, .. } = &self.endpoint;
        if self.endpoint.covers(host) {
            trust.pem(ca)
        } else {
            Some(ca)
        }
    }
}
