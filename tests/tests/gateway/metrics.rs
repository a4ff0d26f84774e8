//! An API with no resourceVersion. A real metrics server needs a pod network, so a stand-in in
//! front of the host plays that one group and passes all else on.

use std::{convert::Infallible, time::Duration};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::client::Body;
use kubeveil_certs::CertificateAuthority;
use kubeveil_tests::{Client, Gateway, Host, Login, Tenant, Value, block_on, json, names};

const GROUP: &str = "metrics.k8s.io";
const API: &str = "/apis/metrics.k8s.io/v1beta1";

/// The stand-in acts as the host's admin for the client that is returned, and for nobody else. It
/// shows each request to `observe`.
pub(crate) fn stand_in(
    host: &Host,
    observe: impl Fn(&Request<Incoming>) + Clone + Send + 'static,
) -> Client {
    let token = format!("{:x}", fastrand::u128(..));
    let ca = CertificateAuthority::generate("stand-in").unwrap();
    let serving = ca.issue_serving(&[], Duration::from_secs(3600)).unwrap();
    let client = host.admin.kube();
    let upstream = Login::Token(token.clone());
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let mut tls = tls
        .with_single_cert(serving.chain().to_vec(), serving.key().clone_key())
        .unwrap();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(tls));
    let service = service_fn(move |mut request: Request<Incoming>| {
        assert_eq!(
            request.headers_mut().remove("authorization").unwrap(),
            format!("Bearer {token}")
        );
        observe(&request);
        answer(client.clone(), request)
    });
    let address = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let handshake = acceptor.accept(tcp);
                let service = service.clone();
                tokio::spawn(async move {
                    let io = TokioIo::new(handshake.await?);
                    auto::Builder::new(TokioExecutor::new())
                        .serve_connection(io, service)
                        .await
                });
            }
        });
        address
    });
    Client::new(
        &format!("https://{address}"),
        &ca.certificate_pem(),
        upstream,
    )
}

async fn answer(
    host: kube::Client,
    request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let (mut head, body) = request.into_parts();
    let path = head.uri.path().to_owned();
    if let Some(rest) = path.strip_prefix(API) {
        let body = Body::from(metrics(rest).to_string().into_bytes());
        return Ok(Response::builder()
            .header("content-type", "application/json")
            .body(body)
            .unwrap());
    }
    head.uri = head.uri.path_and_query().unwrap().clone().into();
    head.version = http::Version::HTTP_11;
    for name in ["host", "accept-encoding", "if-none-match"] {
        head.headers.remove(name);
    }
    let body = Body::from(body.collect().await.unwrap().to_bytes());
    let response = host.send(Request::from_parts(head, body)).await.unwrap();
    if path != "/apis" {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let mut groups: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap();
    let version = json!({"groupVersion": format!("{GROUP}/v1beta1"), "version": "v1beta1"});
    let pods = json!({"resource": "pods", "scope": "Namespaced", "verbs": ["get", "list"], "responseKind": {"kind": "PodMetrics"}});
    let (key, group) = match groups.get("items") {
        Some(_) => (
            "items",
            json!({"metadata": {"name": GROUP}, "versions": [{"version": "v1beta1", "resources": [pods]}]}),
        ),
        None => (
            "groups",
            json!({"name": GROUP, "versions": [version], "preferredVersion": version}),
        ),
    };
    groups[key].as_array_mut().unwrap().push(group);
    head.headers.remove("content-length");
    Ok(Response::from_parts(
        head,
        groups.to_string().into_bytes().into(),
    ))
}

/// Each namespace has the one pod `web`. Like the real server, this ignores `limit`.
fn metrics(path: &str) -> Value {
    let namespace = match path.split('/').collect::<Vec<_>>()[..] {
        ["", "namespaces", namespace, "pods"] => namespace,
        ["", "pods"] => "of-the-host",
        _ => {
            let pods = json!({"name": "pods", "singularName": "", "namespaced": true, "kind": "PodMetrics", "verbs": ["get", "list"]});
            return json!({"kind": "APIResourceList", "groupVersion": format!("{GROUP}/v1beta1"), "resources": [pods]});
        }
    };
    let containers = json!([{"name": "main", "usage": {"cpu": "5m", "memory": "7Mi"}}]);
    let pod = json!({"metadata": {"name": "web", "namespace": namespace}, "window": "15s", "containers": containers});
    json!({"kind": "PodMetricsList", "apiVersion": format!("{GROUP}/v1beta1"), "metadata": {}, "items": [pod]})
}

#[test]
fn top_shows_the_pods_of_all_namespaces() {
    let tenant = Tenant::create();
    let upstream = stand_in(Host::shared(), |_| ());
    let replica = Gateway::builder(&Host::running(upstream)).start();
    let client = tenant.admin.at(&replica.url());

    let table = client.kubectl("top pods -A --no-headers").ok();
    let rows: Vec<_> = table
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(rows, ["default web 5m 7Mi", "kube-system web 5m 7Mi"]);
    assert_eq!(
        names(&client.get(&format!("{API}/pods?limit=500")).ok()),
        ["default/web", "kube-system/web"]
    );
    assert!(
        client
            .kubectl("top pods -n kube-system")
            .ok()
            .contains("web")
    );
}
