//! What is known of a client's connection, and shared by all its requests.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use http::{HeaderValue, StatusCode};
use kubeveil_certs::ClientCertificate;
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use tokio::sync::Notify;

use crate::Status;
use crate::lock::locked;
use crate::throttle::{ConnectionSlot, Permit};

/// The other end of a connection. Cheap to clone.
///
/// [`Proxy::serve`](crate::Proxy::serve) makes these. With a listener of your own, put one in each
/// request's extensions.
#[derive(Debug, Clone)]
pub struct Peer(Arc<Connection>);

#[derive(Debug)]
struct Connection {
    address: SocketAddr,
    forwarded_for: Option<HeaderValue>,
    chain: Vec<CertificateDer<'static>>,
    certificate: Option<Result<ClientCertificate, String>>,
    verdicts: Mutex<Vec<Verdict>>,
    has_authenticated: AtomicBool,
    slot: OnceLock<ConnectionSlot>,
    refusal: Notify,
    remembered: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Peer {
    /// A peer that presented `verified_chain`, leaf first, and whose handshake proved it. It may be
    /// empty.
    pub fn new(address: SocketAddr, verified_chain: Vec<CertificateDer<'static>>) -> Self {
        let read = |leaf: &CertificateDer<'_>| {
            ClientCertificate::from_der(leaf).map_err(|cause| cause.to_string())
        };

        Self(Arc::new(Connection {
            address,
            forwarded_for: HeaderValue::try_from(address.ip().to_canonical().to_string()).ok(),
            certificate: verified_chain.first().map(read),
            chain: verified_chain,
            verdicts: Mutex::default(),
            has_authenticated: AtomicBool::new(false),
            slot: OnceLock::new(),
            refusal: Notify::new(),
            remembered: Mutex::default(),
        }))
    }

    /// Where the connection comes from.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// Keeps one value for the connection's later requests, in place of the last: what an
    /// [`Authenticator`](crate::Authenticator) has made of its certificate, say.
    pub fn remember<T: Any + Send>(&self, value: T) {
        *locked(&self.0.remembered) = Some(Box::new(value));
    }

    /// The value that was [remembered](Self::remember) last, if it is of this type.
    pub fn recall<T: Any + Clone>(&self) -> Option<T> {
        locked(&self.0.remembered).as_ref()?.downcast_ref().cloned()
    }

    /// The leaf of the chain, which was parsed once for the connection.
    pub(super) fn certificate(&self) -> Option<&Result<ClientCertificate, String>> {
        self.0.certificate.as_ref()
    }

    pub(crate) fn forwarded_for(&self) -> Option<&HeaderValue> {
        self.0.forwarded_for.as_ref()
    }

    /// Counts the connection against the throttle that admitted a request, unless it is counted
    /// already.
    ///
    /// A connection that gets no slot is closed once it is answered. Otherwise a caller could keep
    /// any number of them open.
    pub(crate) fn count_connection(
        &self,
        admission: Result<Permit, Status>,
    ) -> Result<Permit, Status> {
        if self.0.slot.get().is_some() {
            return admission;
        }

        let counted = admission.and_then(|permit| {
            if let Some(slot) = permit.connection_slot()? {
                // Two first requests may race here, and then the loser's slot is released.
                let _ = self.0.slot.set(slot);
            }
            Ok(permit)
        });

        if let Err(refusal) = &counted
            && refusal.code() == StatusCode::TOO_MANY_REQUESTS
        {
            self.0.refusal.notify_one();
        }
        counted
    }

    /// Completes when the connection has been refused a slot, and should close.
    pub(crate) async fn refused(&self) {
        self.0.refusal.notified().await;
    }

    pub(crate) fn note_authenticated(&self) {
        self.0.has_authenticated.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_authenticated(&self) -> bool {
        self.0.has_authenticated.load(Ordering::Relaxed)
    }

    /// Asks `verify` once for each connection and `verifier`, which a new configuration replaces.
    pub(super) fn is_front_proxy(
        &self,
        verifier: &Arc<dyn ClientCertVerifier>,
        verify: impl FnOnce(&[CertificateDer<'static>]) -> Result<bool, Status>,
    ) -> Result<bool, Status> {
        let mut verdicts = locked(&self.0.verdicts);
        let is_of_verifier = |verdict: &&Verdict| {
            std::ptr::addr_eq(verdict.verifier.as_ptr(), Arc::as_ptr(verifier))
        };

        if let Some(verdict) = verdicts.iter().find(is_of_verifier) {
            return verdict.is_front_proxy.clone();
        }

        let is_front_proxy = verify(&self.0.chain);
        verdicts.retain(|verdict| verdict.verifier.strong_count() > 0);
        verdicts.push(Verdict {
            verifier: Arc::downgrade(verifier),
            is_front_proxy: is_front_proxy.clone(),
        });
        is_front_proxy
    }
}

/// Whether a front proxy's authorities have issued the peer's certificate.
#[derive(Debug)]
struct Verdict {
    verifier: Weak<dyn ClientCertVerifier>,
    is_front_proxy: Result<bool, Status>,
}
