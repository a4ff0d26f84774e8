//! Upgrades, and the `proxy` subresource.

use futures_util::StreamExt;
use http::{Request, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kubeveil_proxy::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::rig::{HOST_POD, POD, PODS, Rig, WATCH, bytes, failure, request, soon};
use crate::upstream::{Answer, StandIn, json};

const EXEC: &str = "/api/v1/namespaces/shop/pods/web/exec?command=wc";
const SPDY: [(&str, &str); 3] = [
    ("connection", "Upgrade"),
    ("upgrade", "SPDY/3.1"),
    ("x-stream-protocol-version", "v4.channel.k8s.io"),
];

/// Like `wc -c`, it answers only once its input has ended.
async fn count_bytes(mut request: Request<Incoming>) -> Answer {
    let Some(protocol) = request.headers().get("upgrade").cloned() else {
        return Ok(Body::from_stream(futures_util::stream::pending()).into_json_response());
    };
    let mut response = http::Response::builder()
        .status(101)
        .header("connection", "Upgrade")
        .header("upgrade", protocol);
    if let Some(offered) = request.headers().get("sec-websocket-protocol") {
        response = response.header("sec-websocket-protocol", offered);
    }
    tokio::spawn(async move {
        let mut stream = TokioIo::new(hyper::upgrade::on(&mut request).await.unwrap());
        if let Ok(count) = stream.read_to_end(&mut Vec::new()).await {
            let _ = stream.write_all(count.to_string().as_bytes()).await;
            let _ = stream.shutdown().await;
        }
    });
    Ok(response.body(Body::default()).unwrap())
}

#[tokio::test]
async fn output_still_arrives_after_the_client_has_half_closed() {
    let upstream = StandIn::start(count_bytes).await;
    let rig = Rig::start(&upstream).await;
    let _open_watch = rig.get(WATCH).await;

    let response = rig.send_http1(request("POST", EXEC, &SPDY, "")).await;
    let mut stream = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    stream.write_all(&[b'x'; 300_000]).await.unwrap();
    stream.shutdown().await.unwrap();
    let mut output = String::new();
    soon(stream.read_to_string(&mut output)).await.unwrap();

    assert_eq!(output, "300000");
    let exec = upstream.seen().pop().unwrap();
    assert_eq!(
        (&*exec.url, exec.version),
        (
            "/api/v1/namespaces/acme--shop/pods/web/exec?command=wc",
            Version::HTTP_11
        )
    );
    assert_eq!(
        exec.headers["x-stream-protocol-version"],
        "v4.channel.k8s.io"
    );
}

#[tokio::test]
async fn a_token_in_a_subprotocol_is_used_and_stripped() {
    let upstream = StandIn::start(count_bytes).await;
    let offered = "base64url.bearer.authorization.k8s.io.dGhlaXJz, v5.channel.k8s.io";
    let headers = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-protocol", offered),
    ];
    let url = "/api/v1/namespaces/shop/pods/web:80/proxy/socket?a";
    let response = Rig::start(&upstream)
        .await
        .send_http1(request("GET", url, &headers, ""))
        .await;

    assert_eq!(
        response.headers()["sec-websocket-protocol"],
        "v5.channel.k8s.io"
    );
    assert_eq!(upstream.seen()[0].headers["authorization"], "Bearer theirs");
    assert_eq!(
        upstream.seen()[0].url,
        "/api/v1/namespaces/acme--shop/pods/web:80/proxy/socket?a"
    );
}

#[tokio::test]
async fn a_refused_upgrade_gives_its_status_and_its_connection_is_not_used_again() {
    let upstream = StandIn::start(|_| async {
        json(403, r#"{"kind":"Status","message":"not in acme--shop"}"#)
    })
    .await;
    let rig = Rig::start(&upstream).await;
    assert_eq!(
        failure(rig.send_http1(request("POST", EXEC, &SPDY, "")).await, 403).await,
        "not in shop"
    );
    rig.get(PODS).await;
    assert_ne!(upstream.seen()[0].connection, upstream.seen()[1].connection);
}

#[tokio::test]
async fn an_ordinary_request_is_never_upgraded() {
    let upstream = StandIn::start(|_| async { json(101, "") }).await;
    failure(
        Rig::start(&upstream)
            .await
            .send_http1(request("GET", PODS, &SPDY, ""))
            .await,
        502,
    )
    .await;
    assert!(!upstream.seen()[0].headers.contains_key("upgrade"));
}

#[tokio::test]
async fn a_withdrawn_permit_closes_its_tunnel() {
    let upstream = StandIn::start(count_bytes).await;
    let rig = Rig::start(&upstream).await;
    let response = rig.send_http1(request("POST", EXEC, &SPDY, "")).await;
    let mut stream = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    rig.revoked.cancel();
    assert_eq!(soon(stream.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_watch_over_websocket_is_rewritten() {
    let (upstream, chunks) = StandIn::streaming("application/json").await;
    let rig = Rig::start(&upstream).await;
    let handshake = format!("wss://localhost{WATCH}")
        .into_client_request()
        .unwrap();
    let (mut socket, _) = tokio_tungstenite::client_async(handshake, rig.connect("http/1.1").await)
        .await
        .unwrap();

    chunks
        .send(Ok(format!(r#"{{"object":{HOST_POD}}}"#).repeat(2).into()))
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            soon(socket.next())
                .await
                .unwrap()
                .unwrap()
                .to_text()
                .unwrap(),
            format!(r#"{{"object":{POD}}}"#)
        );
    }
    assert!(!upstream.seen()[0].headers.contains_key("upgrade"));
    drop(socket);
    soon(chunks.closed()).await;
}

#[tokio::test]
async fn a_pods_own_traffic_passes_untouched_but_for_its_redirects() {
    let upstream = StandIn::start(|request| async {
        let location =
            "https://host.test/api/v1/namespaces/acme--shop/services/web:80/proxy/acme--login";
        let response = http::Response::builder()
            .status(409)
            .header("location", location);
        let echo = request.into_body().collect().await.unwrap().to_bytes();
        Ok(response
            .header("content-type", "application/json")
            .body(echo.into())
            .unwrap())
    })
    .await;
    let upload = HOST_POD.repeat(120_000);
    let url = "/api/v1/namespaces/shop/services/web:80/proxy/upload";
    let response = Rig::start(&upstream)
        .await
        .send(request("PUT", url, &[("cookie", "a=b")], upload.clone()))
        .await;

    assert_eq!(
        response.headers()["location"],
        "/api/v1/namespaces/shop/services/web:80/proxy/acme--login"
    );
    assert!(bytes(response).await.unwrap() == upload);
    assert_eq!(upstream.seen()[0].headers["cookie"], "a=b");
}
