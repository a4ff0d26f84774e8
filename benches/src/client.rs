//! A bare HTTP/2 client. It adds no retries and no parsing to what is measured.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::{Endpoint, Login};

/// The media type of JSON.
pub const JSON: &str = "application/json";
/// What client-go accepts when it prefers protobuf.
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf, application/json";
/// What `kubectl get` accepts.
pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io, application/json";

const CALL_TIMEOUT: Duration = Duration::from_secs(90);
// client-go's flow-control windows.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// The body of a request.
pub type RequestBody = Full<Bytes>;

/// One HTTP/2 connection, which its clones share.
#[derive(Clone)]
pub struct Client {
    sender: http2::SendRequest<RequestBody>,
    origin: String,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// Opens the connection.
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        Self::connect_with(endpoint, &endpoint.tls("h2")?).await
    }

    /// Opens the connection with TLS settings that were made before.
    pub async fn connect_with(endpoint: &Endpoint, tls: &TlsConnector) -> Result<Self> {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(endpoint.dial(tls).await?))
            .await?;
        tokio::spawn(connection);
        let authorization = match &endpoint.login {
            Login::Token(token) => Some(format!("Bearer {token}").try_into()?),
            Login::Certificate(_) => None,
        };
        Ok(Self {
            sender,
            origin: format!("https://{}", endpoint.authority()),
            authorization,
        })
    }

    /// The start of a request for `path`.
    pub fn request(&self, method: Method, path: &str) -> http::request::Builder {
        let request = Request::builder()
            .method(method)
            .uri([&self.origin, path].concat());
        let request = request.header(USER_AGENT, "kubeveil-benches");
        self.authorization.iter().fold(request, |request, value| {
            request.header(AUTHORIZATION, value)
        })
    }

    /// Sends a request, and waits for the head of its response, whatever the status.
    pub async fn send(&self, request: Request<RequestBody>) -> Result<Response<Incoming>> {
        let response = timeout(CALL_TIMEOUT, self.sender.clone().send_request(request)).await;
        Ok(response.context("no response came")??)
    }

    /// Starts a `GET` that must succeed, and leaves its body unread.
    pub async fn open(&self, path: &str, accept: &str) -> Result<Incoming> {
        let request = self
            .request(Method::GET, path)
            .header(ACCEPT, accept)
            .body(RequestBody::default())?;
        self.succeed(request)
            .await
            .with_context(|| format!("GET {path}"))
    }

    /// The whole body of a `GET` that must succeed.
    pub async fn get(&self, path: &str, accept: &str) -> Result<Bytes> {
        whole(self.open(path, accept).await?)
            .await
            .with_context(|| format!("GET {path}"))
    }

    /// Sends JSON, which for a `PATCH` is a merge patch, and returns the JSON of a successful
    /// response.
    pub async fn write(&self, method: Method, path: &str, object: &Value) -> Result<Value> {
        let media_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            JSON
        };
        let request = self
            .request(method.clone(), path)
            .header(CONTENT_TYPE, media_type);
        let call = async {
            whole(
                self.succeed(request.body(object.to_string().into())?)
                    .await?,
            )
            .await
        };
        Ok(serde_json::from_slice(
            &call.await.with_context(|| format!("{method} {path}"))?,
        )?)
    }

    /// Sends a request that must succeed, and leaves the response's body unread.
    pub async fn succeed(&self, request: Request<RequestBody>) -> Result<Incoming> {
        let (head, body) = self.send(request).await?.into_parts();
        if !head.status.is_success() {
            bail!(
                "{}: {}",
                head.status,
                String::from_utf8_lossy(&whole(body).await?).trim()
            );
        }
        Ok(body)
    }
}

async fn whole(body: Incoming) -> Result<Bytes> {
    Ok(timeout(CALL_TIMEOUT, body.collect())
        .await
        .context("the response did not end")??
        .to_bytes())
}
