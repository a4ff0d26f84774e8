//! What a request offers as proof of who sent it.

use std::fmt;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use kubeveil_certs::ClientCertificate;
use kubeveil_translate::ApiRequest;

use crate::{Peer, Status, Token, User, headers};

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
        let certificate = match peer.certificate() {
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
    websocket_token(headers)
}

/// A browser cannot set headers on a WebSocket, so Kubernetes takes a token as a subprotocol too.
#[inline]
fn websocket_token(headers: &HeaderMap) -> Result<Option<Token>, Status> {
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
