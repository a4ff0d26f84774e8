//! A server's TLS configuration, which renews its certificate by itself.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use rustls::server::{
    ClientHello, ResolvesServerCert, ServerSessionMemoryCache, WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};

use crate::{CertificateAuthority, Credential, Error, San, TrustBundle, crypto_provider};

const RESUMABLE_SESSIONS: usize = 4096;
const RENEWAL_RETRY: Duration = Duration::from_secs(60);

/// Where a server's certificate comes from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Serving {
    /// Issued in memory, and again whenever two thirds of its lifetime have passed.
    #[non_exhaustive]
    Issued {
        /// Who signs it.
        ca: CertificateAuthority,
        /// What it covers, besides `localhost` and the loopback addresses.
        sans: Vec<San>,
        /// How long each one is valid.
        lifetime: Duration,
    },
    /// Issued and renewed by someone else.
    Provided(Credential),
}

impl Serving {
    /// The lifetime that [`ServerTls::new`] chooses: 30 days.
    pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

    /// Certificates from `ca` for `sans`, each valid for `lifetime`.
    pub fn issued(ca: CertificateAuthority, sans: Vec<San>, lifetime: Duration) -> Self {
        Self::Issued { ca, sans, lifetime }
    }
}

/// The TLS side of a server, which can change while the server runs. Clones share their state.
///
/// It offers HTTP/2 and HTTP/1.1. A client need not present a certificate, but one that it presents
/// must be trusted. Changes apply to new connections and leave open ones alone.
#[derive(Clone)]
pub struct ServerTls(Arc<TlsState>);

struct TlsState {
    active: ArcSwap<Active>,
    /// Held while `active` is rebuilt, so that a renewal cannot undo a concurrent change.
    writer: Mutex<()>,
}

/// What new connections get, with all that it was made from.
#[derive(Clone)]
struct Active {
    serving: Serving,
    client_cas: TrustBundle,
    credential: Credential,
    named: Option<Credential>,
    renew_at: Option<SystemTime>,
    config: Arc<ServerConfig>,
}

impl ServerTls {
    /// Serves `sans` with a self-renewing certificate from `ca`, and trusts the clients of `ca`.
    pub fn new(ca: &CertificateAuthority, sans: &[San]) -> Result<Self, Error> {
        let serving = Serving::Issued {
            ca: ca.clone(),
            sans: sans.to_vec(),
            lifetime: Serving::DEFAULT_LIFETIME,
        };
        Self::from_parts(serving, ca.trust_bundle())
    }

    /// Serves as `serving` says, and trusts the clients of `client_cas`.
    pub fn from_parts(serving: Serving, client_cas: TrustBundle) -> Result<Self, Error> {
        let active =
            ArcSwap::from_pointee(Active::new(serving, None, client_cas, SystemTime::now())?);
        Ok(Self(Arc::new(TlsState {
            active,
            writer: Mutex::new(()),
        })))
    }

    /// The configuration for a connection that has just been accepted.
    ///
    /// A certificate that is due is renewed here, so renewal needs no task and survives a suspended
    /// machine.
    pub fn current(&self) -> Arc<ServerConfig> {
        self.active_at(SystemTime::now()).config.clone()
    }

    /// The certificate that the next connection gets.
    pub fn certificate(&self) -> Credential {
        self.active_at(SystemTime::now()).credential.clone()
    }

    /// What [`set_named`](Self::set_named) was last given.
    pub fn named(&self) -> Option<Credential> {
        self.0.active.load().named.clone()
    }

    /// Changes the serving certificate. On an error, or for the same value as before, nothing
    /// changes.
    pub fn set_serving(&self, serving: Serving) -> Result<(), Error> {
        self.update(|old| {
            if old.serving == serving {
                return Ok(old.clone());
            }
            Active::new(
                serving,
                old.named.clone(),
                old.client_cas.clone(),
                SystemTime::now(),
            )
        })
    }

    /// Changes whose clients are trusted. On an error, or for the same value as before, nothing
    /// changes.
    pub fn set_client_cas(&self, client_cas: TrustBundle) -> Result<(), Error> {
        self.update(|old| {
            if old.client_cas == client_cas {
                return Ok(old.clone());
            }
            let config = server_config(&old.credential, old.named.as_ref(), &client_cas)?;
            Ok(Active {
                config,
                client_cas,
                ..old.clone()
            })
        })
    }

    /// Shows a second certificate to the clients that ask for one of its DNS names: a public one,
    /// say, beside that for clients inside a cluster. On an error, or for the same value as before,
    /// nothing changes.
    pub fn set_named(&self, named: Option<Credential>) -> Result<(), Error> {
        self.update(|old| {
            if old.named == named {
                return Ok(old.clone());
            }
            let config = server_config(&old.credential, named.as_ref(), &old.client_cas)?;
            Ok(Active {
                config,
                named,
                ..old.clone()
            })
        })
    }

    fn active_at(&self, now: SystemTime) -> Arc<Active> {
        if self.0.active.load().is_due(now) {
            let Ok(()) = self.update(|old| Ok::<_, std::convert::Infallible>(old.renewed(now)));
        }
        self.0.active.load_full()
    }

    fn update<E>(&self, change: impl FnOnce(&Active) -> Result<Active, E>) -> Result<(), E> {
        let _writer = self.0.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let next = change(&self.0.active.load_full())?;
        self.0.active.store(Arc::new(next));
        Ok(())
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls")
            .field("certificate", self.0.active.load().credential.info())
            .finish()
    }
}

impl Active {
    fn new(
        serving: Serving,
        named: Option<Credential>,
        client_cas: TrustBundle,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let (credential, renew_at) = match &serving {
            Serving::Provided(credential) => (credential.clone(), None),
            Serving::Issued { ca, sans, lifetime } => {
                let credential = ca.issue_serving_at(sans, *lifetime, now)?;
                let granted = credential
                    .info()
                    .not_after
                    .duration_since(now)
                    .unwrap_or_default();
                (credential, Some(now + granted * 2 / 3))
            }
        };

        let config = server_config(&credential, named.as_ref(), &client_cas)?;
        Ok(Self {
            serving,
            client_cas,
            credential,
            named,
            renew_at,
            config,
        })
    }

    fn is_due(&self, now: SystemTime) -> bool {
        self.renew_at.is_some_and(|renew_at| now >= renew_at)
    }

    fn renewed(&self, now: SystemTime) -> Self {
        // Another connection may have renewed the certificate while this one waited for the lock.
        if !self.is_due(now) {
            return self.clone();
        }

        Self::new(
            self.serving.clone(),
            self.named.clone(),
            self.client_cas.clone(),
            now,
        )
        .unwrap_or_else(|error| {
            tracing::error!(%error, "cannot renew the serving certificate; keeping the old one");
            Self {
                renew_at: Some(now + RENEWAL_RETRY),
                ..self.clone()
            }
        })
    }
}

/// Picks the certificate by the name that the client asks for (SNI).
#[derive(Debug)]
struct ByName {
    default: Arc<CertifiedKey>,
    named: Option<Credential>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        match (&self.named, hello.server_name()) {
            (Some(named), Some(name)) if named.covers(name) => Some(named.certified_key()),
            _ => Some(self.default.clone()),
        }
    }
}

fn server_config(
    credential: &Credential,
    named: Option<&Credential>,
    client_cas: &TrustBundle,
) -> Result<Arc<ServerConfig>, Error> {
    let provider = crypto_provider();
    let mut roots = RootCertStore::empty();
    for certificate in client_cas.certificates() {
        roots.add(certificate.clone()).map_err(Error::certificate)?;
    }

    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated()
        .build()
        .map_err(Error::tls)?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::tls)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(ByName {
            default: credential.certified_key(),
            named: named.cloned(),
        }));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    // A resumed session skips verification, so sessions must not outlive the trust that admitted
    // them.
    config.session_storage = ServerSessionMemoryCache::new(RESUMABLE_SESSIONS);
    Ok(Arc::new(config))
}

#[cfg(test)]
mod tests;
