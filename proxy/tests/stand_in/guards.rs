//! What a client cannot send through, and the limits that it meets.

use std::time::Duration;

use futures_util::stream;
use kubeveil_proxy::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{
    HOUR, POD, PODS, Rig, WATCH, bytes, failure, issue, kubeconfig, next_chunk, request, soon,
};
use crate::upstream::{StandIn, json};

async fn agreeable() -> StandIn {
    StandIn::start(|_| async { json(200, "{}") }).await
}

#[tokio::test]
async fn only_the_proxy_says_who_is_calling() {
    let upstream = agreeable().await;
    let rig = Rig::start(&upstream).await;
    let claims = [
        ("authorization", "Basic cm9vdA=="),
        ("x-remote-user", "root"),
        ("x-remote-extra-scope", "all"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
        ("connection", "impersonate-user, user-agent"),
        ("user-agent", "hop"),
    ];
    for url in [PODS, "/api/v1/namespaces/shop/pods/web/proxy/"] {
        assert_eq!(
            rig.send_http1(request("GET", url, &claims, ""))
                .await
                .status(),
            200
        );
        let headers = upstream.seen().pop().unwrap().headers;
        let mut sent: Vec<_> = headers
            .iter()
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
            .collect();
        sent.retain(|header| !header.starts_with("accept:"));
        sent.sort();
        let host = format!("host: {}", upstream.address);
        assert_eq!(
            sent,
            [
                &*host,
                "impersonate-group: acme",
                "impersonate-user: ann",
                "x-forwarded-for: 127.0.0.1"
            ]
        );
    }
}

#[tokio::test]
async fn a_callers_token_never_travels_with_the_proxys_certificate() {
    let upstream = agreeable().await;
    let rig = Rig::start(&upstream).await;
    rig.get(PODS).await;
    rig.send(request(
        "GET",
        PODS,
        &[("authorization", "bearer theirs")],
        "",
    ))
    .await;
    let seen = upstream.seen();
    assert_eq!(seen[0].certificate_user.as_deref(), Some("proxy"));
    assert_eq!(
        (
            &seen[1].certificate_user,
            seen[1].headers["authorization"].as_bytes()
        ),
        (&None, &b"Bearer theirs"[..])
    );
}

#[tokio::test]
async fn what_is_refused_is_not_forwarded() {
    let upstream = agreeable().await;
    let mut rig = Rig::with(kubeconfig(&upstream), |limits, _| {
        limits.max_body_bytes = 100
    })
    .await;
    for (code, refused) in [
        (
            400,
            request("GET", "/api/v1/namespaces/shop/pods/../../b/pods", &[], ""),
        ),
        (
            400,
            request("POST", PODS, &[], r#"{"metadata":{},"metadata":{}}"#),
        ),
        (
            400,
            request("GET", PODS, &[("impersonate-group", "system:masters")], ""),
        ),
        (
            403,
            request("GET", PODS, &[("impersonate-user", "root")], ""),
        ),
        (405, request("TRACE", PODS, &[], "")),
        (
            406,
            request("GET", PODS, &[("accept", "application/cbor")], ""),
        ),
        (
            406,
            request("GET", WATCH, &[("accept", "application/yaml")], ""),
        ),
        (413, request("POST", PODS, &[], " ".repeat(101))),
        (
            415,
            request("POST", PODS, &[("content-type", "application/cbor")], POD),
        ),
        (
            415,
            request("POST", PODS, &[("content-encoding", "gzip")], POD),
        ),
        (
            415,
            request(
                "PATCH",
                "/api/v1/namespaces/shop/pods/web",
                &[("content-type", "application/json")],
                POD,
            ),
        ),
    ] {
        failure(rig.send(refused).await, code).await;
    }
    rig.client = None;
    failure(rig.get(PODS).await, 401).await;
    assert_eq!(upstream.seen().len(), 0);
}

#[tokio::test]
async fn a_certificate_stops_working_when_it_expires_even_on_an_open_connection() {
    let upstream = agreeable().await;
    let mut rig = Rig::start(&upstream).await;
    rig.client = Some(issue(&rig.ca, "ann", Duration::from_secs(4)));
    let mut connection = rig.http2().await;
    assert_eq!(
        connection
            .send_request(request("GET", PODS, &[], ""))
            .await
            .unwrap()
            .status(),
        200
    );
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(
        failure(
            connection
                .send_request(request("GET", PODS, &[], ""))
                .await
                .unwrap(),
            401
        )
        .await
        .contains("expired")
    );
}

#[tokio::test]
async fn only_an_allowed_front_proxy_may_name_a_user() {
    let upstream = agreeable().await;
    let mut rig = Rig::start(&upstream).await;
    let named = || {
        request(
            "GET",
            PODS,
            &[("x-remote-user", "bob"), ("x-remote-extra-a%2fb", "c")],
            "",
        )
    };
    let last_user = || upstream.seen().pop().unwrap().headers["impersonate-user"].clone();

    rig.client = Some(issue(&rig.ca, "front", HOUR));
    rig.send(named()).await;
    assert_eq!(last_user(), "front");

    rig.client = Some(issue(&rig.front_proxy_ca, "front", HOUR));
    rig.send(named()).await;
    assert_eq!(last_user(), "bob");
    assert_eq!(upstream.seen()[1].headers["impersonate-extra-a%2fb"], "c");
    failure(rig.get(PODS).await, 401).await;

    rig.client = Some(issue(&rig.front_proxy_ca, "other", HOUR));
    failure(rig.send(named()).await, 401).await;
}

#[tokio::test]
async fn stalled_clients_are_dropped_and_delay_nobody() {
    let upstream = agreeable().await;
    let limit = Duration::from_secs(2);
    let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
        limits.handshake_timeout = limit;
        limits.header_timeout = limit;
        limits.body_timeout = limit;
    })
    .await;
    let mut in_handshake = TcpStream::connect(rig.address).await.unwrap();
    let mut in_headers = rig.connect("http/1.1").await;
    in_headers
        .write_all(b"GET /version HTTP/1.1\r\nHost:")
        .await
        .unwrap();
    let mut never_asks = rig.connect("h2").await;
    assert_eq!(rig.get(PODS).await.status(), 200);

    let endless = request("POST", PODS, &[], "").map(|_| Body::from_stream(stream::pending()));
    assert!(failure(rig.send(endless).await, 408).await.contains("body"));
    let mut rest = Vec::new();
    let _ = soon(in_handshake.read_to_end(&mut rest)).await;
    let _ = soon(in_headers.read_to_end(&mut rest)).await;
    let _ = soon(never_asks.read_to_end(&mut rest)).await;
    assert_eq!(upstream.seen().len(), 1);
}

#[tokio::test]
async fn a_watch_holds_its_place_until_its_permit_is_withdrawn() {
    let (upstream, chunks) = StandIn::streaming("application/json").await;
    let rig = Rig::with(kubeconfig(&upstream), |_, rates| rates.watches = 1).await;
    let mut watch = rig.get(WATCH).await;
    let refused = rig.get(WATCH).await;
    assert_eq!(refused.headers()["retry-after"], "1");
    assert!(failure(refused, 429).await.contains("1 open watches"));

    rig.revoked.cancel();
    assert_eq!(next_chunk(&mut watch).await, None);
    soon(chunks.closed()).await;
}

#[tokio::test]
async fn a_download_that_loses_its_permit_does_not_look_whole() {
    for (target, is_endless) in [
        ("log", false),
        ("proxy/dump?follow=1", false),
        ("log?follow=1", true),
    ] {
        let (upstream, chunks) = StandIn::streaming("text/plain").await;
        let rig = Rig::start(&upstream).await;
        let mut download = rig.get(&format!("{PODS}/web/{target}")).await;
        chunks.send(Ok("a part".into())).await.unwrap();
        assert_eq!(next_chunk(&mut download).await.unwrap(), "a part");
        rig.revoked.cancel();
        assert_eq!(bytes(download).await.is_ok(), is_endless, "{target}");
    }
}
