//! An upstream that restarts, hangs or stops short, and a proxy that shuts down.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kubeveil_proxy::Status;
use tokio::sync::Notify;

use crate::rig::{
    HOST_POD, POD, PODS, Rig, WATCH, bytes, failure, kubeconfig, next_chunk, request, soon,
};
use crate::upstream::{StandIn, json};

#[tokio::test]
async fn connections_are_reused_and_replaced_after_a_restart() {
    let upstream = StandIn::start(|_| async { json(200, "{}") }).await;
    let rig = Rig::start(&upstream).await;
    for url in [PODS, WATCH] {
        for restart in [false, false, true] {
            if restart {
                upstream.restart();
            }
            assert_eq!(bytes(rig.get(url).await).await.unwrap().trim_ascii(), b"{}");
        }
    }
    assert_eq!(
        Vec::from_iter(upstream.seen().iter().map(|seen| seen.connection)),
        [0, 0, 1, 2, 2, 3]
    );
}

#[tokio::test]
async fn a_write_that_may_have_arrived_is_not_sent_again() {
    let upstream = StandIn::start(|request| async move {
        if request.method() == "GET" {
            json(200, "{}")
        } else {
            Err("crash")
        }
    })
    .await;
    let rig = Rig::start(&upstream).await;
    bytes(rig.get(PODS).await).await.unwrap();

    let response = rig.send(request("POST", PODS, &[], POD)).await;
    assert!(
        !response.headers().contains_key("retry-after"),
        "client-go would send it again"
    );
    assert!(failure(response, 502).await.contains("may or may not"));
    assert_eq!(upstream.seen().len(), 2);
}

#[tokio::test]
async fn an_upstream_that_is_down_or_hangs_gives_a_status() {
    let hanging = StandIn::start(|_| std::future::pending()).await;
    let rig = Rig::with(kubeconfig(&hanging), |limits, _| {
        limits.response_timeout = Duration::from_millis(300)
    })
    .await;
    assert!(
        failure(rig.get(PODS).await, 504)
            .await
            .contains("waiting for the API server")
    );

    // Bound and not listening, so that no other program can have this port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut config = kubeconfig(&hanging);
    config.cluster_url = format!("https://{}", closed.local_addr().unwrap())
        .parse()
        .unwrap();
    assert!(
        failure(Rig::with(config, |_, _| {}).await.get(PODS).await, 503)
            .await
            .contains("cannot reach")
    );
}

#[tokio::test]
async fn a_list_that_is_cut_short_never_looks_whole() {
    #[derive(Clone, Copy, PartialEq)]
    enum End {
        Clean,
        Reset,
        Stall,
    }
    for (items, end, is_http1) in [1, 10_000].into_iter().flat_map(|items| {
        [
            (End::Clean, true),
            (End::Clean, false),
            (End::Reset, true),
            (End::Stall, false),
        ]
        .map(|(end, is_http1)| (items, end, is_http1))
    }) {
        let (upstream, chunks) = StandIn::streaming("application/json").await;
        tokio::spawn(async move {
            chunks
                .send(Ok(format!(
                    r#"{{"items":[{}"#,
                    format!("{HOST_POD},").repeat(items)
                )
                .into()))
                .await
                .unwrap();
            match end {
                End::Clean => {}
                End::Reset => _ = chunks.send(Err(Status::unavailable("crash"))).await,
                End::Stall => chunks.closed().await,
            }
        });
        let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
            limits.response_timeout = Duration::from_secs(2)
        })
        .await;
        let answer = if is_http1 {
            rig.try_http1(request("GET", PODS, &[], "")).await
        } else {
            soon(
                rig.http2()
                    .await
                    .send_request(request("GET", PODS, &[], "")),
            )
            .await
        };
        // The proxy may cut the answer off before even its head has left.
        if let Ok(response) = answer {
            assert!(response.status().is_server_error() || bytes(response).await.is_err());
        }
    }
}

#[tokio::test]
async fn the_proxys_own_rejected_credentials_are_not_blamed_on_the_caller() {
    let upstream =
        StandIn::start(|_| async { json(401, r#"{"kind":"Status","message":"Unauthorized"}"#) })
            .await;
    let rig = Rig::start(&upstream).await;
    failure(rig.get(PODS).await, 503).await;
    failure(
        rig.send(request("GET", PODS, &[("authorization", "Bearer old")], ""))
            .await,
        401,
    )
    .await;
}

#[tokio::test]
async fn shutdown_ends_watches_cleanly_and_lets_requests_finish() {
    let arrived = Arc::new(Notify::new());
    let proceed = Arc::new(Notify::new());
    let signals = (arrived.clone(), proceed.clone());
    let upstream = StandIn::start(move |request| {
        let (arrived, proceed) = signals.clone();
        async move {
            if request.method() == "GET" {
                return Ok(
                    kubeveil_proxy::Body::from_stream(futures_util::stream::pending())
                        .into_json_response(),
                );
            }
            arrived.notify_one();
            proceed.notified().await;
            json(201, HOST_POD)
        }
    })
    .await;
    let rig = Rig::start(&upstream).await;
    let mut watch = rig.get(WATCH).await;
    let write = tokio::spawn(
        rig.http2()
            .await
            .send_request(request("POST", PODS, &[], POD)),
    );
    soon(arrived.notified()).await;

    rig.shutdown.cancel();
    assert_eq!(next_chunk(&mut watch).await, None);
    assert!(!rig.server.is_finished());
    proceed.notify_one();
    assert_eq!(
        bytes(soon(write).await.unwrap().unwrap()).await.unwrap(),
        Bytes::from(POD)
    );
    soon(rig.server).await.unwrap();
}

#[tokio::test]
async fn shutdown_does_not_wait_for_ever() {
    let (upstream, _silent) = StandIn::streaming("text/plain").await;
    let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
        limits.drain_timeout = Duration::from_millis(100)
    })
    .await;
    let _log = rig
        .get("/api/v1/namespaces/shop/pods/web/log?follow=true")
        .await;
    rig.shutdown.cancel();
    soon(rig.server).await.unwrap();
}
