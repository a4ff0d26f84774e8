//! An upstream that answers for the workload's pods from the captures, far faster than an API
//! server can.
//!
//! All else goes on to a real API server, so the gateway in front of it is whole: it has its
//! tenants, namespaces and certificates.

mod replies;

use std::sync::Arc;

use anyhow::Result;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use kubeveil_benches::workload::{HOST_NAMESPACE, pods_path};
use kubeveil_benches::{Client, Endpoint, LocalCluster};
use kubeveil_certs::ServerTls;
use replies::{Body, Replies};
pub(crate) use replies::{HUGE_BYTES, HUGE_QUERY, IDLE_QUERY, TUNNEL_MIB};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub(crate) struct StandIn {
    pub(crate) admin: Endpoint,
    _listener: JoinSet<Result<()>>,
    _cluster: LocalCluster,
}

struct Server {
    tls: ServerTls,
    replies: Replies,
    pods_path: String,
    real: Client,
}

impl StandIn {
    pub(crate) async fn start() -> Result<Self> {
        let cluster = LocalCluster::start().await?;
        let server = Arc::new(Server {
            tls: ServerTls::new(cluster.control_plane.pki().ca(), &[])?,
            replies: Replies::load()?,
            pods_path: pods_path(HOST_NAMESPACE),
            real: Client::connect(&cluster.admin).await?,
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let admin = Endpoint {
            port: listener.local_addr()?.port(),
            ..cluster.admin.clone()
        };
        let accept = async move {
            loop {
                tokio::spawn(Arc::clone(&server).serve(listener.accept().await?.0));
            }
        };
        Ok(Self {
            admin,
            _listener: [accept].into_iter().collect(),
            _cluster: cluster,
        })
    }
}

impl Server {
    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        let stream = TlsAcceptor::from(self.tls.current()).accept(socket).await?;
        // What it passes on goes as the cluster's administrator.
        anyhow::ensure!(
            stream.get_ref().1.peer_certificates().is_some(),
            "no client certificate"
        );
        let service = service_fn(|request| Arc::clone(&self).answer(request));
        let builder = Builder::new(TokioExecutor::new());
        builder
            .serve_connection_with_upgrades(TokioIo::new(stream), service)
            .await
            .map_err(anyhow::Error::from_boxed)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        match request.uri().path().strip_prefix(&self.pods_path) {
            None => self.pass_on(request).await,
            Some("") => self.replies.collection(&request),
            Some(_) if request.headers().contains_key(UPGRADE) => tunnel(request),
            Some(_) => self
                .replies
                .pod(&request.into_body().collect().await?.to_bytes()),
        }
    }

    async fn pass_on(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let mut request = self
            .real
            .request(head.method, path)
            .body(body.collect().await?.to_bytes().into())?;
        head.headers.remove(HOST);
        request.headers_mut().extend(head.headers);
        Ok(self.real.send(request).await?.map(BodyExt::boxed_unsync))
    }
}

/// Switches protocols, and then sends as a `kubectl cp` out of a pod does.
fn tunnel(request: Request<Incoming>) -> Result<Response<Body>> {
    let protocol = request.headers()[UPGRADE].clone();
    tokio::spawn(async move {
        let mut stream = TokioIo::new(hyper::upgrade::on(request).await?);
        let mebibyte = vec![0; 1 << 20];
        for _ in 0..TUNNEL_MIB {
            stream.write_all(&mebibyte).await?;
        }
        anyhow::Ok(stream.shutdown().await?)
    });
    let response = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS);
    Ok(response
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, protocol)
        .body(Body::default())?)
}
