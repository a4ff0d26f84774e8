use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderValue};
use kubeveil_certs::ClientCertificate;
use kubeveil_translate::ApiRequest;
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;

use http::StatusCode;
use tokio::sync::Notify;

use crate::ops::locked;
use crate::throttle::{Permit, Seat};
use crate::{Status, User, headers};

/// Whether a front proxy's authorities have issued the peer's certificate.
type Verdict = (Weak<dyn ClientCertVerifier>, Result<bool, Status>);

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
    seat: OnceLock<Seat>,
    dismissal: Notify,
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
            seat: OnceLock::new(),
            dismissal: Notify::new(),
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
        *self
            .0
            .remembered
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(Box::new(value));
    }

    /// The value that was [remembered](Self::remember) last, if it is of this type.
    pub fn recall<T: Any + Clone>(&self) -> Option<T> {
        self.0
            .remembered
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()?
            .downcast_ref()
            .cloned()
    }

    pub(crate) fn forwarded_for(&self) -> Option<&HeaderValue> {
        self.0.forwarded_for.as_ref()
    }

    /// Counts the connection for the caller of an admitted request, unless it counts for somebody
    /// already.
    ///
    /// One that has no place is closed once it is answered, or a caller could keep any number open.
    pub(crate) fn seat(&self, admission: Result<Permit, Status>) -> Result<Permit, Status> {
        if self.0.seat.get().is_some() {
            return admission;
        }
        let seated = admission.and_then(|permit| {
            drop(permit.seat()?.map(|seat| self.0.seat.set(seat)));
            Ok(permit)
        });
        if seated
            .as_ref()
            .is_err_and(|refusal| refusal.code() == StatusCode::TOO_MANY_REQUESTS)
        {
            self.0.dismissal.notify_one();
        }
        seated
    }

    pub(crate) async fn dismissed(&self) {
        self.0.dismissal.notified().await;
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
        if let Some((_, verdict)) = verdicts
            .iter()
            .find(|(of, _)| std::ptr::addr_eq(of.as_ptr(), Arc::as_ptr(verifier)))
        {
            return verdict.clone();
        }
        let verdict = verify(&self.0.chain);
        verdicts.retain(|(of, _)| of.strong_count() > 0);
        verdicts.push((Arc::downgrade(verifier), verdict.clone()));
        verdict
    }
}

/// A bearer token. It does not print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Token(Arc<str>);

impl Token {
    /// The token itself. Never log it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Token {
    fn from(token: &str) -> Self {
        Self(token.into())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

/// What a request offers as proof of who sent it.
pub struct Credentials<'a> {
    pub(super) peer: &'a Peer,
    pub(super) headers: &'a HeaderMap,
    request: &'a ApiRequest,
    certificate: Option<&'a ClientCertificate>,
    token: Option<Token>,
}

impl<'a> Credentials<'a> {
    pub(crate) fn read(
        peer: &'a Peer,
        request: &'a ApiRequest,
        headers: &'a HeaderMap,
    ) -> Result<Self, Status> {
        let certificate = match &peer.0.certificate {
            None => None,
            Some(Err(cause)) => {
                return Err(Status::unauthorized(format!(
                    "bad client certificate: {cause}"
                )));
            }
            // A connection outlives the check that its handshake made.
            Some(Ok(certificate)) if certificate.expires_at <= SystemTime::now() => {
                return Err(Status::unauthorized("the client certificate has expired"));
            }
            Some(Ok(certificate)) => Some(certificate),
        };
        Ok(Self {
            peer,
            headers,
            request,
            certificate,
            token: bearer_token(headers)?,
        })
    }

    /// The client certificate, which is trusted and has not expired.
    pub fn certificate(&self) -> Option<&'a ClientCertificate> {
        self.certificate
    }

    /// The bearer token, from `Authorization` or a WebSocket subprotocol. Nothing has checked it.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    /// The connection.
    pub fn peer(&self) -> &'a Peer {
        self.peer
    }

    /// What is asked for, where some paths have callers of another sort.
    pub fn request(&self) -> &'a ApiRequest {
        self.request
    }

    pub(crate) fn impersonation(&self) -> Result<Option<User>, Status> {
        User::from_headers(self.headers, "impersonate-")
    }
}

impl fmt::Debug for Credentials<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Credentials")
            .field("certificate", &self.certificate)
            .finish_non_exhaustive()
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<Option<Token>, Status> {
    let header = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    if let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return Ok(Some(token.trim().into()));
    }
    let protocols = headers::tokens(headers, SEC_WEBSOCKET_PROTOCOL);
    let mut encoded =
        protocols.filter_map(|protocol| protocol.strip_prefix(headers::TOKEN_PROTOCOL));
    let Some(first) = encoded.next() else {
        return Ok(None);
    };
    let token = URL_SAFE_NO_PAD
        .decode(first)
        .ok()
        .and_then(|token| String::from_utf8(token).ok());
    match token {
        Some(token) if encoded.next().is_none() => Ok(Some(token.as_str().into())),
        _ => Err(Status::unauthorized(
            "the WebSocket subprotocols must hold one token, in unpadded base64url",
        )),
    }
}
