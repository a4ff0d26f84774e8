//! Raw HTTP, exactly as a test spells it.

use std::{fmt, io::Read, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Uri};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::{net::TcpStream, time::timeout};

use crate::{Client, Login, PATIENCE, Value, Watch, block_on};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// `path` with a query string of these pairs, escaped.
pub fn query(path: &str, pairs: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish()
    )
}

/// A request that has not been sent. It goes over HTTP/2 unless told otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    client: Client,
    method: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    is_http1: bool,
}

impl Request {
    pub(crate) fn new(client: Client, method: &str, path: &str) -> Self {
        let method = method.into();
        let path = path.into();
        Self {
            client,
            method,
            path,
            headers: Vec::new(),
            body: Bytes::new(),
            is_http1: false,
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body and its type.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            ..self.header("content-type", content_type)
        }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// Uses HTTP/1.1.
    pub fn http1(self) -> Self {
        Self {
            is_http1: true,
            ..self
        }
    }

    /// Sends it and reads the whole response.
    #[track_caller]
    pub fn send(self) -> Response {
        let origin = self.origin();
        self.try_send()
            .unwrap_or_else(|error| panic!("{origin}: {error:?}"))
    }

    /// As [`send`](Self::send), where the connection, the handshake or the body may fail.
    #[track_caller]
    pub fn try_send(self) -> Result<Response, Error> {
        let exchange = async {
            let (head, body) = self.open().await?.into_parts();
            Ok::<_, Error>((head, body.collect().await?.to_bytes()))
        };
        let (head, mut body) = block_on(async { timeout(PATIENCE, exchange).await })??;
        if head
            .headers
            .get("content-encoding")
            .is_some_and(|coding| coding == "gzip")
        {
            let mut plain = Vec::new();
            flate2::read::MultiGzDecoder::new(&body[..]).read_to_end(&mut plain)?;
            body = plain.into();
        }
        let origin = self.origin();
        self.client
            .check(&origin, format!("{:?}", head.headers).as_bytes());
        self.client.check(&origin, &body);
        Ok(Response {
            origin,
            status: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    }

    /// Sends it, asserts a 200, and leaves the body to be read as it comes.
    #[track_caller]
    pub fn watch(self) -> Watch {
        let origin = self.origin();
        let opened = block_on(async { timeout(PATIENCE, self.open()).await });
        let response = opened
            .unwrap_or_else(|_| panic!("{origin}: no headers"))
            .unwrap();
        let status = response.status();
        if status != 200 {
            panic!(
                "{origin}: {status} {:?}",
                block_on(response.collect()).map(|body| body.to_bytes())
            );
        }
        Watch::new(self.client, origin, response)
    }

    fn origin(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    async fn open(&self) -> Result<http::Response<Incoming>, Error> {
        let server: Uri = self.client.server().parse()?;
        let authority = server.authority().ok_or("the server's URL has no host")?;
        let mut tls = self.client.tls_config();
        tls.alpn_protocols = vec![if self.is_http1 { "http/1.1" } else { "h2" }.into()];
        let tcp = TcpStream::connect(authority.as_str()).await?;
        tcp.set_nodelay(true)?;
        let host = ServerName::try_from(authority.host().trim_matches(['[', ']']).to_owned())?;
        let io = TokioIo::new(
            tokio_rustls::TlsConnector::from(Arc::new(tls))
                .connect(host, tcp)
                .await?,
        );

        let mut request = http::Request::builder().method(&*self.method);
        if let Login::Token(token) = self.client.login() {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let body = Full::new(self.body.clone());
        if self.is_http1 {
            let (mut sender, connection) = conn::http1::handshake(io).await?;
            tokio::spawn(connection);
            let request = request.uri(&self.path).header("host", authority.as_str());
            Ok(sender.send_request(request.body(body)?).await?)
        } else {
            let (mut sender, connection) = conn::http2::handshake(TokioExecutor::new(), io).await?;
            tokio::spawn(connection);
            Ok(sender
                .send_request(
                    request
                        .uri(format!("https://{authority}{}", self.path))
                        .body(body)?,
                )
                .await?)
        }
    }
}

/// A whole response.
#[must_use = "check it with `ok` or `fails`"]
pub struct Response {
    origin: String,
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, with any gzip taken off.
    pub body: Bytes,
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text();
        write!(
            f,
            "{} gave {}: {}",
            self.origin,
            self.status,
            &text[..text.floor_char_boundary(2000)]
        )
    }
}

impl Response {
    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON, whatever the status.
    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_slice(&self.body) else {
            panic!("no JSON: {self:?}")
        };
        value
    }

    /// A header's first value, or `""`.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts success, and returns the JSON body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.json()
    }

    /// Asserts a `Status` with this code, and returns its message.
    #[track_caller]
    pub fn fails(self, code: u16) -> String {
        assert!(self.status == code, "expected {code}, but {self:?}");
        let status = self.json();
        assert!(
            status["kind"] == "Status" && status["code"] == code,
            "no Status: {self:?}"
        );
        status["message"].as_str().unwrap().into()
    }

    /// The JSON body on success, for [`eventually`](crate::eventually).
    pub fn result(self) -> Result<Value, Self> {
        if (200..300).contains(&self.status) {
            Ok(self.json())
        } else {
            Err(self)
        }
    }
}
