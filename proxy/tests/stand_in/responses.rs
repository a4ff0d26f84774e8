//! Responses that are large, slow or in another encoding.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use kubeveil_proxy::Body;

use crate::rig::{
    HOST_POD, POD, PODS, Rig, WATCH, bytes, failure, kubeconfig, next_chunk, request, soon,
};
use crate::upstream::{StandIn, json, typed};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

fn event(object: &str) -> String {
    format!("{{\"type\":\"ADDED\",\"object\":{object}}}\n")
}

fn list(item: &str, count: usize) -> String {
    format!(r#"{{"items":[{}]}}"#, vec![item; count].join(","))
}

#[tokio::test]
async fn a_watch_delivers_whole_events_at_once_and_ends_cleanly() {
    let (upstream, chunks) = StandIn::streaming("application/json").await;
    let mut watch = Rig::start(&upstream).await.get(WATCH).await;
    let gone = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410}}\n";

    let (start, rest) = gone.split_at(20);
    chunks
        .send(Ok((event(HOST_POD) + start).into()))
        .await
        .unwrap();
    assert_eq!(next_chunk(&mut watch).await.unwrap(), event(POD));
    chunks.send(Ok(rest.into())).await.unwrap();
    assert_eq!(next_chunk(&mut watch).await.unwrap(), gone);
    drop(chunks);
    assert_eq!(next_chunk(&mut watch).await, None);
    assert_eq!(upstream.seen()[0].version, Version::HTTP_2);
}

#[tokio::test]
async fn a_silent_stream_outlives_every_timeout() {
    let log = "/api/v1/namespaces/shop/pods/web/log?follow=true";
    for (url, sent, received) in [
        (WATCH, event(HOST_POD), event(POD)),
        (log, "acme--shop".into(), "acme--shop".into()),
    ] {
        let (upstream, chunks) = StandIn::streaming("application/json").await;
        let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
            limits.response_timeout = Duration::from_secs(5);
            limits.header_timeout = Duration::from_secs(5);
        });
        let mut stream = rig.await.get(url).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(20)).await;
        tokio::time::resume();
        chunks.send(Ok(sent.into())).await.unwrap();
        assert_eq!(next_chunk(&mut stream).await.unwrap(), received);
    }
}

#[tokio::test]
async fn a_client_that_leaves_cancels_its_watch() {
    let (upstream, chunks) = StandIn::streaming("application/json").await;
    drop(Rig::start(&upstream).await.get(WATCH).await);
    soon(chunks.closed()).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_stops_the_upstream() {
    let (upstream, chunks) = StandIn::streaming("application/json").await;
    let rig = Rig::start(&upstream).await;
    let items = Bytes::from(format!("{HOST_POD},").repeat(10_000));
    let producer = tokio::spawn(async move {
        chunks.send(Ok(r#"{"items":["#.into())).await.unwrap();
        let mut sent = 0;
        while sent < 200 << 20
            && chunks
                .send_timeout(Ok(items.clone()), Duration::from_secs(2))
                .await
                .is_ok()
        {
            sent += items.len();
        }
        sent
    });
    let _unread = rig.get(PODS).await;
    // Most of this is in the kernel's buffers.
    assert!(producer.await.unwrap() < 32 << 20);
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_hold_on_the_upstream() {
    for (url, start, item) in [
        (PODS, r#"{"items":["#, format!("{HOST_POD},")),
        (WATCH, "", event(HOST_POD)),
    ] {
        let (upstream, chunks) = StandIn::streaming("application/json").await;
        let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
            limits.response_timeout = Duration::from_secs(3)
        })
        .await;
        let revoked = rig.revoked.clone();
        let producer = tokio::spawn(async move {
            let items = Bytes::from(item.repeat(10_000));
            chunks
                .send(Ok([start.as_bytes(), &items].concat().into()))
                .await
                .unwrap();
            while chunks
                .send_timeout(Ok(items.clone()), Duration::from_secs(1))
                .await
                .is_ok()
            {}
            revoked.cancel();
            chunks.closed().await;
        });
        let _unread = rig.get(url).await;
        soon(producer).await.unwrap();
    }
}

#[tokio::test]
async fn a_large_list_is_compressed_only_for_clients_that_ask() {
    let upstream = StandIn::start(|_| async { json(200, list(HOST_POD, 10_000)) }).await;
    let rig = Rig::start(&upstream).await;
    assert_eq!(bytes(rig.get(PODS).await).await.unwrap(), list(POD, 10_000));

    let response = rig
        .send_http1(request("GET", PODS, &[("accept-encoding", "gzip")], ""))
        .await;
    assert_eq!(response.headers()["content-encoding"], "gzip");
    let mut plain = String::new();
    flate2::read::GzDecoder::new(&*bytes(response).await.unwrap())
        .read_to_string(&mut plain)
        .unwrap();
    assert_eq!(plain, list(POD, 10_000));
    assert!(
        upstream
            .seen()
            .iter()
            .all(|seen| !seen.headers.contains_key("accept-encoding"))
    );
}

#[tokio::test]
async fn warnings_and_plain_text_errors_are_mapped() {
    let upstream = StandIn::start(|_| async {
        let response = http::Response::builder()
            .status(429)
            .header("retry-after", "3");
        let response = response
            .header("warning", "299 - \"acme--a\"")
            .header("warning", "299 - \"acme--b\"");
        Ok(response
            .body(Bytes::from("too much for acme--shop").into())
            .unwrap())
    })
    .await;
    let response = Rig::start(&upstream).await.get(PODS).await;
    assert_eq!(
        Vec::from_iter(response.headers().get_all("warning")),
        ["299 - \"a\"", "299 - \"b\""]
    );
    assert_eq!(response.headers()["retry-after"], "3");
    assert_eq!(bytes(response).await.unwrap(), "too much for shop");
}

#[tokio::test]
async fn a_protobuf_list_that_is_too_large_to_hold_is_asked_for_again_as_json() {
    let upstream = StandIn::start(|request| async move {
        if !request.headers()["accept"]
            .to_str()
            .unwrap()
            .contains("protobuf")
        {
            return json(200, list(HOST_POD, 1));
        }
        // An empty type, then the start of 256 MiB.
        let start = [&b"k8s\0\x0a\x00\x12\x80\x80\x80\x80\x01"[..], &[0; 1000]].concat();
        typed(200, PROTOBUF, Bytes::from(start).into())
    })
    .await;
    let rig = Rig::start(&upstream).await;
    let either = format!("{PROTOBUF},application/json");
    assert_eq!(
        bytes(
            rig.send(request("GET", PODS, &[("accept", &either)], ""))
                .await
        )
        .await
        .unwrap(),
        list(POD, 1)
    );
    let message = failure(
        rig.send(request("GET", PODS, &[("accept", PROTOBUF)], ""))
            .await,
        507,
    )
    .await;
    assert!(message.contains("accept JSON"), "{message}");
}

#[tokio::test]
async fn what_cannot_be_rewritten_is_never_passed_on() {
    for (media_type, encoding, body) in [
        ("application/cbor", None, HOST_POD),
        ("application/json", Some("gzip"), HOST_POD),
        (
            "application/json",
            None,
            r#"{"metadata":{"namespace":"other--shop"}}"#,
        ),
        (PROTOBUF, None, HOST_POD),
    ] {
        let upstream = StandIn::start(move |_| async move {
            let mut response = typed(200, media_type, Body::from(Bytes::from(body)))?;
            response.headers_mut().extend(
                encoding.map(|name| (http::header::CONTENT_ENCODING, name.parse().unwrap())),
            );
            Ok(response)
        })
        .await;
        let message = failure(
            Rig::start(&upstream)
                .await
                .get("/api/v1/namespaces/shop/pods/web")
                .await,
            502,
        )
        .await;
        assert!(!message.contains("--shop"), "{message}");
    }
}
