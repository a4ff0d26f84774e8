//! An OIDC provider on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use kubeveil_certs::{CertificateAuthority, ServerTls};

use crate::{Value, json};

/// Serves discovery and a key set over TLS, until the tests end.
pub struct OidcProvider {
    url: String,
    ca: CertificateAuthority,
    /// While this is locked, requests are counted but not answered.
    pub state: Arc<Mutex<State>>,
    /// How many have come.
    pub requests: Arc<AtomicUsize>,
}

/// What the provider answers.
#[derive(Default)]
pub struct State {
    keys: Vec<Jwk>,
    /// Whether it answers 503.
    pub is_down: bool,
}

/// A signing key, with its ID.
pub struct OidcKey(&'static str, EncodingKey);

impl OidcProvider {
    /// With no keys yet.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ca = CertificateAuthority::generate("provider").unwrap();
        let mut tls = (*ServerTls::new(&ca, &[]).unwrap().current()).clone();
        tls.alpn_protocols.clear();
        let provider = Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            ca,
            state: Arc::default(),
            requests: Arc::default(),
        };
        let url = provider.url.clone();
        let state = provider.state.clone();
        let tls = Arc::new(tls);
        let requests = provider.requests.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream = rustls::StreamOwned::new(
                    rustls::ServerConnection::new(tls.clone()).unwrap(),
                    socket,
                );
                let head: String = BufReader::new(&mut stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                requests.fetch_add(1, Ordering::SeqCst);
                let state = state.lock().unwrap();
                let body = match head.starts_with("GET /keys ") {
                    true => json!({"keys": state.keys}).to_string(),
                    false => json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string(),
                };
                let status = if state.is_down {
                    "503 Unavailable"
                } else {
                    "200 OK"
                };
                write!(
                    stream,
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )
                .ok();
            }
        });
        provider
    }

    /// Makes this its only key.
    pub fn publish(&self, key: &OidcKey) {
        let mut jwk = Jwk::from_encoding_key(&key.1, Algorithm::ES256).unwrap();
        jwk.common.key_id = Some(key.0.into());
        *self.state.lock().unwrap() = State {
            keys: vec![jwk],
            is_down: false,
        };
    }

    /// Its entry in a configuration's `oidc` list.
    pub fn entry(&self) -> Value {
        json!({"issuer": self.url, "audiences": ["kubeveil"], "certificateAuthority": self.ca.certificate_pem(), "groupsClaim": "teams"})
    }

    /// The claims of `ann`, of the group `dev`, with some of them changed.
    pub fn claims(&self, changes: Value) -> Value {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs();
        let mut claims = json!({"iss": self.url, "aud": "kubeveil", "iat": now, "exp": now + 3600, "sub": "ann", "teams": ["dev"]});
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        claims
    }
}

impl OidcKey {
    /// A new P-256 key.
    pub fn new(id: &'static str) -> Self {
        let pair = CertificateAuthority::generate(id)
            .unwrap()
            .issue_serving(&[], Duration::from_secs(1))
            .unwrap();
        Self(id, EncodingKey::from_ec_der(pair.key().secret_der()))
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.0.into());
        jsonwebtoken::encode(&header, claims, &self.1).unwrap()
    }
}
