//! Whose client certificates get through the handshake: the tenants' users, and a front proxy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use kubeveil_certs::{ServerTls, Serving, TrustBundle};

/// The listener's TLS, in which a rotation of our CA leaves a front proxy's trusted. Clones share
/// their state.
#[derive(Clone)]
pub(crate) struct ListenerTls {
    pub(super) server: ServerTls,
    authorities: Arc<Mutex<Authorities>>,
}

struct Authorities {
    users: TrustBundle,
    front_proxy: Option<TrustBundle>,
}

impl ListenerTls {
    pub(super) fn new(serving: Serving, users: TrustBundle) -> Result<Self> {
        let server = ServerTls::from_parts(serving, users.clone())?;
        Ok(Self {
            server,
            authorities: Arc::new(Mutex::new(Authorities {
                users,
                front_proxy: None,
            })),
        })
    }

    /// The TLS to serve with, which also trusts a front proxy's CAs. The caller must then tell that
    /// proxy's certificates from those of users.
    pub(crate) fn admitting(self, front_proxy: Option<&TrustBundle>) -> Result<ServerTls> {
        let mut authorities = self.authorities();
        ensure!(
            front_proxy.is_none_or(|cas| !cas.overlaps(&authorities.users)),
            "frontProxy.certificateAuthority holds the gateway's own CA; \
             give the front proxy another"
        );
        authorities.front_proxy = front_proxy.cloned();
        self.server.set_client_cas(authorities.all())?;
        Ok(self.server.clone())
    }

    pub(super) fn set_user_cas(&self, users: TrustBundle) -> Result<()> {
        let mut authorities = self.authorities();
        authorities.users = users;
        Ok(self.server.set_client_cas(authorities.all())?)
    }

    fn authorities(&self) -> MutexGuard<'_, Authorities> {
        self.authorities
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Authorities {
    fn all(&self) -> TrustBundle {
        let mut all = self.users.clone();
        if let Some(front_proxy) = &self.front_proxy {
            all.extend(front_proxy);
        }
        all
    }
}
