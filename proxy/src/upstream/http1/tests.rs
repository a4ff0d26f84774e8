//! The HTTP/1.1 client, against a server that sends exactly the bytes that a test gives.

use std::io::ErrorKind;

use http::{HeaderMap, Method};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::either::Either;

use super::*;
use crate::upstream::socket::Socket;
use crate::upstream::{ConnectionType, Headers, Outgoing};

const CHUNKS: &str = "5\r\nhello\r\nA;note=1\r\n, 0\r\n\r\nand\r\n0\r\nTrailer: x\r\n\r\n";
const CHUNKS_BODY: &str = "hello, 0\r\n\r\nand";

/// Our end of a connection, and the server's.
async fn connect() -> (Connection, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ours = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    (
        Connection::new(Either::Right(Socket::new(ours))),
        listener.accept().await.unwrap().0,
    )
}

async fn read_all(mut incoming: Incoming) -> io::Result<(String, Option<Connection>)> {
    let mut body = String::new();
    while !incoming.has_ended() {
        body.push_str(str::from_utf8(&incoming.next_piece().await?).unwrap());
    }
    Ok((body, incoming.into_connection()))
}

/// The status and body of a response after which the server closes, and whether it allowed reuse.
async fn receive(response: &str) -> io::Result<(u16, String, bool)> {
    let (connection, mut server) = connect().await;
    let response = response.to_owned();
    tokio::spawn(async move {
        server.read_u8().await?;
        server.write_all(response.as_bytes()).await
    });
    let (head, incoming) = connection.send(b"?", b"").await?;
    read_all(incoming)
        .await
        .map(|(body, kept)| (head.status.as_u16(), body, kept.is_some()))
}

#[test]
fn chunks_may_be_cut_anywhere_and_end_before_the_next_response() {
    for size in 1..=CHUNKS.len() {
        let mut framing = Framing::chunked();
        let mut body = Vec::new();
        let input = [CHUNKS, "HTTP/1.1"].concat();
        let used = input
            .as_bytes()
            .chunks(size)
            .map(|part| framing.decode(part, &mut body).unwrap());
        assert_eq!(used.sum::<usize>(), CHUNKS.len());
        assert_eq!(
            (&body[..], framing.has_ended()),
            (CHUNKS_BODY.as_bytes(), true)
        );
    }
}

#[test]
fn the_end_of_a_head_may_be_cut_anywhere() {
    let bytes = b"HTTP/1.1 200 OK\r\nA: b\r\n\r\n\r\n\r\n";
    for searched in 0..25 {
        assert_eq!(
            (
                head::length(&bytes[..searched], 0),
                head::length(bytes, searched)
            ),
            (None, Some(25))
        );
    }
}

#[tokio::test]
async fn each_way_to_end_a_body_is_understood() {
    let warnings = format!("Warning: {}\r\n", "w".repeat(250)).repeat(100);
    for (response, code, body, is_kept) in [
        (
            &*format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n{CHUNKS}"),
            200,
            CHUNKS_BODY,
            true,
        ),
        (
            &format!("HTTP/1.1 201 OK\r\n{warnings}Content-Length: 2\r\n\r\n{{}}"),
            201,
            "{}",
            true,
        ),
        (
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
            200,
            "",
            true,
        ),
        (
            "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
            304,
            "",
            true,
        ),
        (
            "HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 2\r\n\r\n{}",
            200,
            "{}",
            false,
        ),
        (
            "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}",
            200,
            "{}",
            false,
        ),
        ("HTTP/1.1 200 OK\r\n\r\n{}", 200, "{}", false),
        ("HTTP/1.1 101 Switching Protocols\r\n\r\n", 101, "", false),
    ] {
        assert_eq!(
            receive(response).await.unwrap(),
            (code, body.into(), is_kept),
            "{response:.60}"
        );
    }
}

#[tokio::test]
async fn a_response_that_stops_short_is_an_error() {
    let chunked = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{CHUNKS}");
    for response in [&chunked, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"] {
        for cut in 0..response.len() {
            assert_eq!(
                receive(&response[..cut]).await.unwrap_err().kind(),
                ErrorKind::UnexpectedEof
            );
        }
    }
}

#[tokio::test]
async fn what_is_malformed_unclear_or_endless_is_refused() {
    for rest in [
        "Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
        "Content-Length: +2\r\n\r\n{}",
        "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n2\n{}\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n10000000000000000\r\n\r\n",
        "Content-Length: 0\n\nHTTP/1.1 200 OK\r\n\r\n",
        &format!(
            "Transfer-Encoding: chunked\r\n\r\n1;{}",
            "x".repeat(20 << 10)
        ),
        &format!("Warning: {}", "w".repeat(MAX_HEAD_BYTES)),
    ] {
        let refusal = receive(&format!("HTTP/1.1 200 OK\r\n{rest}"))
            .await
            .unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidData, "{rest:.60}");
    }
}

#[tokio::test]
async fn an_answer_to_an_unread_body_is_delivered_and_ends_the_connection() {
    let (connection, mut server) = connect().await;
    server
        .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\n{}")
        .await
        .unwrap();
    let (head, incoming) = connection.send(b"?", &vec![0; 64 << 20]).await.unwrap();
    let (body, kept) = read_all(incoming).await.unwrap();
    assert_eq!(
        (head.status.as_u16(), &*body, kept.is_some()),
        (403, "{}", false)
    );
}

#[tokio::test]
async fn bytes_after_a_response_reach_no_other_caller() {
    let (connection, mut server) = connect().await;
    server
        .write_all("HTTP/1.1 204 No Content\r\n\r\n".repeat(2).as_bytes())
        .await
        .unwrap();
    let (_, incoming) = connection.send(b"?", b"").await.unwrap();
    assert!(!incoming.into_connection().unwrap().is_quiet());
}

#[tokio::test]
async fn a_connection_works_on_after_a_trickle_has_made_it_rest() {
    let (connection, mut server) = connect().await;
    let long = "x".repeat(LONG_BODY_BYTES);
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
        long.len() + 3
    );
    server.write_all(head.as_bytes()).await.unwrap();
    let (_, mut incoming) = connection.send(b"?", b"").await.unwrap();
    let mut rests = 0;
    for part in [&*long, "x", "x", "x"] {
        let goal = incoming.received + part.len();
        let read = async {
            while incoming.received < goal {
                incoming.next_piece().await.unwrap();
            }
        };
        tokio::join!(server.write_all(part.as_bytes()), read)
            .0
            .unwrap();
        rests += usize::from(incoming.should_pause);
    }
    assert!(rests > 0);
    assert!(incoming.into_connection().unwrap().is_quiet());
}

#[test]
fn a_router_cannot_move_a_requests_end() {
    let head = |url: &str| {
        let headers = [
            ("content-length", "9"),
            ("transfer-encoding", "chunked"),
            ("host", "b"),
            ("a", "1"),
        ];
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers = HeaderMap::from_iter(headers);
        let call = Outgoing {
            method: Method::PUT,
            url: url.into(),
            headers: Headers::of(&headers),
            body: "{}".into(),
            streamed_body: None,
            connection_type: ConnectionType::Pooled,
        };
        request_head(&call, &"api".parse().unwrap(), "/k8s")
            .map(|head| String::from_utf8(head).unwrap())
    };
    assert_eq!(
        head("/x?y").unwrap(),
        "PUT /k8s/x?y HTTP/1.1\r\nhost: api\r\ncontent-length: 2\r\na: 1\r\n\r\n"
    );
    for url in ["", "x", "/x y", "/x\r\nb: 2", "/x#y"] {
        assert_eq!(head(url).unwrap_err().code(), 400, "{url:?}");
    }
}
