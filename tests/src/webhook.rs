//! A tenant's own webhook, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{CertificateAuthority, San, ServerTls};

use crate::{PATIENCE, Value, json};

/// Takes a review's `request`, and gives its `response` without the `uid`. With `None`, the call hangs.
type Handler = dyn Fn(&Value) -> Option<Value> + Send + Sync;

/// It serves until the test process ends.
#[derive(Clone)]
pub struct Webhook {
    port: u16,
    ca: CertificateAuthority,
    requests: Arc<Mutex<Vec<Value>>>,
    handler: Arc<Mutex<Arc<Handler>>>,
}

impl Webhook {
    /// The name of the Service that its certificate is for, besides 127.0.0.1. It is in `default`.
    pub const SERVICE: &str = "hook";

    /// Starts one that answers with `handler`.
    pub fn start(handler: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ca = CertificateAuthority::generate("webhook").unwrap();
        let name: San = format!("{}.default.svc", Self::SERVICE).parse().unwrap();
        let mut tls = (*ServerTls::new(&ca, &[name]).unwrap().current()).clone();
        tls.alpn_protocols.clear();

        let webhook = Self {
            port: listener.local_addr().unwrap().port(),
            ca,
            requests: Arc::default(),
            handler: Arc::new(Mutex::new(Arc::new(handler))),
        };
        let server = webhook.clone();
        let tls = Arc::new(tls);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = server.clone();
                let tls = tls.clone();
                thread::spawn(move || server.serve(socket, tls));
            }
        });
        webhook
    }

    /// Answers with `handler` from now on.
    pub fn answer_with(&self, handler: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) {
        *self.handler.lock().unwrap() = Arc::new(handler);
    }

    /// A `clientConfig` with its URL.
    pub fn by_url(&self) -> Value {
        json!({"url": format!("https://127.0.0.1:{}/hook", self.port), "caBundle": self.ca_bundle()})
    }

    /// A `clientConfig` with its Service, whose port 443 must lead to [`port`](Self::port).
    pub fn by_service(&self) -> Value {
        json!({"service": {"namespace": "default", "name": Self::SERVICE}, "caBundle": self.ca_bundle()})
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The `request` of each review that it has got.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    fn ca_bundle(&self) -> String {
        STANDARD.encode(self.ca.certificate_pem())
    }

    /// One call. `None` if the client has left.
    fn serve(&self, socket: TcpStream, tls: Arc<rustls::ServerConfig>) -> Option<()> {
        let mut stream = BufReader::new(rustls::StreamOwned::new(
            rustls::ServerConnection::new(tls).ok()?,
            socket,
        ));
        let head = (&mut stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let lengths = head.filter_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut body = vec![0; lengths.last()?];
        stream.read_exact(&mut body).ok()?;
        let mut review: Value = serde_json::from_slice(&body).ok()?;
        let request = review["request"].take();
        self.requests.lock().unwrap().push(request.clone());

        let handler = self.handler.lock().unwrap().clone();
        let Some(mut response) = handler(&request) else {
            thread::sleep(PATIENCE);
            return None;
        };
        response["uid"] = request["uid"].clone();
        review["response"] = response;
        let body = review.to_string();
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
        write!(
            stream.get_mut(),
            "{head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok()?;
        stream.get_mut().flush().ok()
    }
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}
