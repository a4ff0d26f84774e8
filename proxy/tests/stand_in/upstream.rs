//! An API server that does whatever a test tells it to.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use kubeveil_proxy::certs::{CertificateAuthority, ClientCertificate, San, ServerTls};
use kubeveil_proxy::{Body, Response, Status};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// An error ends the connection with no answer.
pub(crate) type Answer = Result<Response, &'static str>;

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) url: String,
    pub(crate) version: Version,
    pub(crate) headers: HeaderMap,
    pub(crate) certificate_user: Option<String>,
    pub(crate) server_name: Option<String>,
    pub(crate) connection: usize,
}

pub(crate) struct StandIn {
    pub(crate) address: SocketAddr,
    pub(crate) ca: CertificateAuthority,
    seen: Arc<Mutex<Vec<Seen>>>,
    connections: Arc<Mutex<CancellationToken>>,
    goodbye: Arc<Notify>,
}

impl StandIn {
    pub(crate) async fn start<F>(
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let ca = CertificateAuthority::generate("stand-in").unwrap();
        let tls = ServerTls::new(&ca, &San::parse_list("api.test").unwrap()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let this = Self {
            address: listener.local_addr().unwrap(),
            ca,
            seen: Arc::default(),
            connections: Arc::default(),
            goodbye: Arc::default(),
        };
        let seen = this.seen.clone();
        let connections = this.connections.clone();
        let goodbye = this.goodbye.clone();
        tokio::spawn(async move {
            for connection in 0.. {
                let (tcp, _) = listener.accept().await.unwrap();
                let Ok(stream) = TlsAcceptor::from(tls.current()).accept(tcp).await else {
                    continue;
                };
                let session = stream.get_ref().1;
                let certificate = session
                    .peer_certificates()
                    .map(|chain| ClientCertificate::from_der(&chain[0]).unwrap());
                let user = certificate.map(|leaf| leaf.identity.user);
                let name = session.server_name().map(str::to_owned);
                let seen = seen.clone();
                let answer = answer.clone();
                let service = service_fn(move |request: Request<Incoming>| {
                    seen.lock().unwrap().push(Seen {
                        url: request.uri().path_and_query().unwrap().to_string(),
                        version: request.version(),
                        headers: request.headers().clone(),
                        certificate_user: user.clone(),
                        server_name: name.clone(),
                        connection,
                    });
                    answer(request)
                });
                let told_to_leave = goodbye.clone().notified_owned();
                tokio::spawn(
                    connections
                        .lock()
                        .unwrap()
                        .clone()
                        .run_until_cancelled_owned(async move {
                            let builder = Builder::new(TokioExecutor::new());
                            let mut served = std::pin::pin!(
                                builder
                                    .serve_connection_with_upgrades(TokioIo::new(stream), service)
                            );
                            tokio::select! {
                                ended = served.as_mut() => return ended,
                                () = told_to_leave => served.as_mut().graceful_shutdown(),
                            }
                            served.await
                        }),
                );
            }
        });
        this
    }

    /// Answers its one request with the chunks that the test sends.
    pub(crate) async fn streaming(
        media_type: &'static str,
    ) -> (Self, mpsc::Sender<Result<Bytes, Status>>) {
        let (sender, receiver) = mpsc::channel(1);
        let receiver = Arc::new(Mutex::new(Some(receiver)));
        let answer = move |_| {
            let mut receiver = receiver.lock().unwrap().take().unwrap();
            let body =
                Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)));
            async move { typed(200, media_type, body) }
        };
        (Self::start(answer).await, sender)
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// Sends GOAWAY on each HTTP/2 connection, and closes the others once their request is
    /// answered.
    pub(crate) fn go_away(&self) {
        self.goodbye.notify_waiters();
    }

    /// Drops every connection, as a restart does.
    pub(crate) fn restart(&self) {
        std::mem::take(&mut *self.connections.lock().unwrap()).cancel();
    }
}

pub(crate) fn typed(code: u16, media_type: &str, body: Body) -> Answer {
    Ok(http::Response::builder()
        .status(code)
        .header("content-type", media_type)
        .body(body)
        .unwrap())
}

pub(crate) fn json(code: u16, body: impl ToString) -> Answer {
    typed(
        code,
        "application/json",
        Bytes::from(body.to_string()).into(),
    )
}
