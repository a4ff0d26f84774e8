//! A proxy for the tenant `acme`, and clients of it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kubeveil_proxy::certs::{
    CertificateAuthority, ClientIdentity, Credential, ServerTls, crypto_provider,
};
use kubeveil_proxy::translate::{ApiRequest, PrefixMap, Rules, Translator};
use kubeveil_proxy::{
    Authenticator, Body, Call, Credentials, FrontProxy, Identity, Limits, Permit, Proxy, Rates,
    Route, Router, Status, Throttle, Upstream, User,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::upstream::StandIn;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const PODS: &str = "/api/v1/namespaces/shop/pods";
pub(crate) const WATCH: &str = "/api/v1/namespaces/shop/pods?watch=1";
pub(crate) const HOST_POD: &str = r#"{"metadata":{"namespace":"acme--shop"}}"#;
pub(crate) const POD: &str = r#"{"metadata":{"namespace":"shop"}}"#;

pub(crate) struct Rig {
    pub(crate) address: SocketAddr,
    pub(crate) ca: CertificateAuthority,
    pub(crate) front_proxy_ca: CertificateAuthority,
    pub(crate) client: Option<Credential>,
    pub(crate) shutdown: CancellationToken,
    pub(crate) revoked: CancellationToken,
    pub(crate) server: JoinHandle<()>,
}

struct Callers(FrontProxy);

impl Authenticator for Callers {
    type Caller = Identity;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Identity, Status> {
        match (
            self.0.authenticate(credentials)?,
            credentials.token(),
            credentials.certificate(),
        ) {
            (Some(user), ..) => Identity::impersonate(&user),
            (_, Some(token), _) => Identity::token(token),
            (.., Some(certificate)) => {
                Identity::impersonate(&User::new(&certificate.identity.user, ["acme"]))
            }
            _ => Err(Status::unauthorized("no credentials")),
        }
    }
}

struct Acme(Upstream, Translator, Throttle, CancellationToken);

impl Router<Identity> for Acme {
    fn admit(&self, _: &Identity, request: &ApiRequest) -> Result<Permit, Status> {
        Ok(self
            .2
            .admit(request)?
            .until(self.3.clone().cancelled_owned()))
    }

    async fn route(
        &self,
        identity: Identity,
        call: Call,
    ) -> Result<kubeveil_proxy::Response, Status> {
        Route::new(&self.0, &identity)
            .translated(&self.1)
            .forward(&call)
            .await
    }
}

pub(crate) fn issue(ca: &CertificateAuthority, user: &str, lifetime: Duration) -> Credential {
    ca.issue_client(&ClientIdentity::new(user, ["group"]), lifetime)
        .unwrap()
}

/// For the user `proxy`, by certificate.
pub(crate) fn kubeconfig(upstream: &StandIn) -> kube::Config {
    let own = issue(&upstream.ca, "proxy", HOUR);
    let mut config = kube::Config::new(format!("https://{}", upstream.address).parse().unwrap());
    config.root_cert = Some(vec![upstream.ca.trust_bundle().certificates()[0].to_vec()]);
    config.auth_info.client_certificate_data = Some(STANDARD.encode(own.certificate_pem()));
    config.auth_info.client_key_data = Some(STANDARD.encode(own.key_pem()).into());
    config
}

impl Rig {
    pub(crate) async fn start(upstream: &StandIn) -> Self {
        Self::with(kubeconfig(upstream), |_, _| {}).await
    }

    pub(crate) async fn with(
        config: kube::Config,
        adjust: impl FnOnce(&mut Limits, &mut Rates),
    ) -> Self {
        let (mut limits, mut rates) = Default::default();
        adjust(&mut limits, &mut rates);
        let [ca, front_proxy_ca] =
            ["clients", "front"].map(|name| CertificateAuthority::generate(name).unwrap());
        let tls = ServerTls::new(&ca, &[]).unwrap();
        let mut trusted = ca.trust_bundle();
        trusted.extend(&front_proxy_ca.trust_bundle());
        tls.set_client_cas(trusted).unwrap();

        let shutdown = CancellationToken::new();
        let revoked = CancellationToken::new();
        let translator = Translator::new(
            Arc::new(Rules::kubernetes()),
            Arc::new(PrefixMap::new("acme").unwrap()),
        );
        let router = Acme(
            Upstream::new(config).await.unwrap(),
            translator,
            Throttle::new(rates),
            revoked.clone(),
        );
        let callers =
            Callers(FrontProxy::new(&front_proxy_ca.trust_bundle(), vec!["front".into()]).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = Proxy::new(callers, router).with_limits(limits);
        let server = tokio::spawn(proxy.serve(listener, tls, shutdown.clone().cancelled_owned()));
        Self {
            address,
            client: Some(issue(&ca, "ann", HOUR)),
            ca,
            front_proxy_ca,
            shutdown,
            revoked,
            server,
        }
    }

    pub(crate) async fn connect(&self, protocol: &str) -> TlsStream<TcpStream> {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(self.ca.trust_bundle().certificates()[0].clone())
            .unwrap();
        let builder = rustls::ClientConfig::builder_with_provider(crypto_provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let mut config = match &self.client {
            Some(own) => builder
                .with_client_auth_cert(own.chain().to_vec(), own.key().clone_key())
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.into()];
        let tcp = TcpStream::connect(self.address).await.unwrap();
        TlsConnector::from(Arc::new(config))
            .connect("localhost".try_into().unwrap(), tcp)
            .await
            .unwrap()
    }

    pub(crate) async fn http2(&self) -> http2::SendRequest<Body> {
        let (sender, driver) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(self.connect("h2").await))
                .await
                .unwrap();
        tokio::spawn(driver);
        sender
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> Response<Incoming> {
        soon(self.http2().await.send_request(request))
            .await
            .unwrap()
    }

    pub(crate) async fn send_http1(&self, request: Request<Body>) -> Response<Incoming> {
        self.try_http1(request).await.unwrap()
    }

    pub(crate) async fn try_http1(
        &self,
        request: Request<Body>,
    ) -> hyper::Result<Response<Incoming>> {
        let (mut sender, driver) = http1::handshake(TokioIo::new(self.connect("http/1.1").await))
            .await
            .unwrap();
        tokio::spawn(driver.with_upgrades());
        soon(sender.send_request(request)).await
    }

    pub(crate) async fn get(&self, url: &str) -> Response<Incoming> {
        self.send(request("GET", url, &[], "")).await
    }
}

pub(crate) fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> Request<Body> {
    let builder = Request::builder()
        .method(method)
        .uri(format!("https://elsewhere.test{url}"));
    let builder = headers.iter().fold(builder, |builder, (name, value)| {
        builder.header(*name, *value)
    });
    builder.body(body.into().into()).unwrap()
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work)
        .await
        .expect("no result within 30 s")
}

pub(crate) async fn bytes(response: Response<Incoming>) -> Result<Bytes, hyper::Error> {
    Ok(soon(response.into_body().collect()).await?.to_bytes())
}

pub(crate) async fn next_chunk(response: &mut Response<Incoming>) -> Option<Bytes> {
    let frame = soon(response.body_mut().frame()).await?;
    Some(frame.unwrap().into_data().unwrap()).filter(|chunk| !chunk.is_empty())
}

/// The message of a `Status` with this code.
pub(crate) async fn failure(response: Response<Incoming>, code: u16) -> String {
    let actual = response.status();
    let status: serde_json::Value =
        serde_json::from_slice(&bytes(response).await.unwrap()).unwrap();
    assert_eq!(
        (actual.as_u16(), &status["kind"]),
        (code, &"Status".into()),
        "{status}"
    );
    status["message"].as_str().unwrap().to_owned()
}
