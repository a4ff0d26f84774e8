//! GOAWAY from the upstream, and clients that open or reset too many streams.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kubeveil_proxy::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::client::TlsStream;

use crate::rig::{HOST_POD, POD, PODS, Rig, WATCH, bytes, kubeconfig, next_chunk, request, soon};
use crate::upstream::{StandIn, json, typed};

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
const ENHANCE_YOUR_CALM: [u8; 4] = [0, 0, 0, 11];

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [
        &(payload.len() as u32).to_be_bytes()[1..],
        &[kind, flags],
        &stream.to_be_bytes(),
        payload,
    ]
    .concat()
}

/// A whole GET of [`WATCH`], in HPACK with no compression.
fn watch(stream: u32) -> Vec<u8> {
    let block = [
        &[0x82, 0x87, 0x01, 1, b'a', 0x04, WATCH.len() as u8],
        WATCH.as_bytes(),
    ]
    .concat();
    frame(HEADERS, 0x05, stream, &block)
}

/// A connection that has sent `frames` in one write, whatever the server's settings allow.
async fn sending(rig: &Rig, frames: impl Iterator<Item = Vec<u8>>) -> TlsStream<TcpStream> {
    let mut connection = rig.connect("h2").await;
    let opening = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(SETTINGS, 0, 0, &[]),
    ];
    connection
        .write_all(
            &opening
                .into_iter()
                .chain(frames)
                .flatten()
                .collect::<Vec<_>>(),
        )
        .await
        .unwrap();
    connection.flush().await.unwrap();
    connection
}

/// The stream and payload of the next frame of this kind.
async fn next(connection: &mut TlsStream<TcpStream>, kind: u8) -> (u32, Vec<u8>) {
    loop {
        let length_and_kind = connection.read_u32().await.unwrap();
        let _flags = connection.read_u8().await;
        let stream = connection.read_u32().await.unwrap();
        let mut payload = vec![0; length_and_kind as usize >> 8];
        connection.read_exact(&mut payload).await.unwrap();
        if length_and_kind as u8 == kind {
            return (stream, payload);
        }
    }
}

async fn silent() -> StandIn {
    StandIn::start(|_| async {
        typed(
            200,
            "application/json",
            Body::from_stream(stream::pending()),
        )
    })
    .await
}

#[tokio::test]
async fn after_a_goaway_open_calls_finish_once_and_new_ones_get_a_new_connection() {
    let arrived = Arc::new(Notify::new());
    let proceed = Arc::new(Semaphore::new(0));
    let signals = (arrived.clone(), proceed.clone());
    let upstream = StandIn::start(move |request| {
        let (arrived, proceed) = signals.clone();
        async move {
            let told = async move { drop(proceed.acquire().await) };
            if request.method() == "POST" {
                arrived.notify_one();
                told.await;
                return json(201, HOST_POD);
            }
            let event = |()| {
                Ok(Bytes::from(format!(
                    "{{\"type\":\"ADDED\",\"object\":{HOST_POD}}}\n"
                )))
            };
            typed(
                200,
                "application/json",
                Body::from_stream(stream::once(told).map(event)),
            )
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

    upstream.go_away();
    // Some of these cross the GOAWAY on its way.
    let mut later = Vec::new();
    while upstream.seen().last().unwrap().connection < 2 {
        assert!(later.len() < 100, "the old connection is still used");
        later.push(rig.get(WATCH).await);
    }
    proceed.add_permits(1);
    assert!(
        next_chunk(&mut watch)
            .await
            .is_some_and(|event| event.starts_with(b"{\"type\":\"ADDED\""))
    );
    bytes(watch).await.unwrap();
    for watch in later {
        assert!(String::from_utf8_lossy(&bytes(watch).await.unwrap()).contains(POD));
    }
    assert_eq!(
        bytes(soon(write).await.unwrap().unwrap()).await.unwrap(),
        POD
    );
    assert_eq!(
        rig.send(request("POST", PODS, &[], POD)).await.status(),
        201
    );
    assert_eq!(
        upstream
            .seen()
            .iter()
            .filter(|seen| seen.url.ends_with("/pods"))
            .count(),
        2
    );
}

#[tokio::test]
async fn a_stream_past_the_limit_is_refused_and_the_others_are_served() {
    let upstream = silent().await;
    let rig = Rig::with(kubeconfig(&upstream), |limits, _| limits.max_streams = 2).await;
    let mut connection = sending(&rig, [1, 3, 5].into_iter().map(watch)).await;
    assert_eq!(
        soon(next(&mut connection, RST_STREAM)).await,
        (5, REFUSED_STREAM.into())
    );
    for _ in 0..2 {
        soon(next(&mut connection, HEADERS)).await;
    }
    assert_eq!(upstream.seen().len(), 2);
}

#[tokio::test]
async fn too_many_resets_end_that_connection_alone() {
    let upstream = silent().await;
    let rig = Rig::with(kubeconfig(&upstream), |limits, _| {
        limits.max_pending_resets = 3
    })
    .await;
    let mut other = rig.http2().await;
    let cancelled = |stream| [watch(stream), frame(RST_STREAM, 0, stream, &[0, 0, 0, 8])].concat();
    let mut connection = sending(&rig, (1..20).step_by(2).map(cancelled)).await;
    assert_eq!(
        soon(next(&mut connection, GOAWAY)).await.1[4..8],
        ENHANCE_YOUR_CALM
    );
    assert_eq!(
        soon(other.send_request(request("GET", WATCH, &[], "")))
            .await
            .unwrap()
            .status(),
        200
    );
}
