//! The proxy's client, with stand-ins for what it imports from its own crate.

#[allow(dead_code, unused_imports)]
#[path = "../../../proxy/src/upstream/http1/mod.rs"]
mod http1;

use std::io;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::script::{self, Script};

mod socket {
    pub(super) use crate::script::Script as Io;

    pub(super) fn socket_of(io: &mut Io) -> &mut Io {
        io
    }
}

/// Only the writer of requests needs this and [`Status`], and it is not fuzzed.
#[allow(dead_code)]
struct Outgoing<'a> {
    method: Method,
    url: String,
    headers: &'a Headers,
    body: Bytes,
    connection_type: (),
}

struct Headers;

impl Headers {
    fn for_each(&self, _: impl FnMut(&HeaderName, &HeaderValue)) {}
}

pub(crate) struct Status;

impl Status {
    fn bad_request(_: &str) -> Self {
        Self
    }
}

/// What the client knows once a response has ended.
#[derive(Debug, PartialEq)]
pub(crate) struct Ending {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) consumed: usize,
    is_reusable: bool,
}

/// Reads one response, and gives each piece of its body to `take`.
pub(crate) fn read(script: Script, mut take: impl FnMut(&[u8])) -> io::Result<Ending> {
    let consumed = script.consumed();
    script::run(async {
        let connection = http1::Connection::new(script);
        let (head, mut incoming) = connection.send(b"GET / HTTP/1.1\r\n\r\n", b"").await?;
        while !incoming.has_ended() {
            let piece = incoming.next_piece().await?;
            // The proxy takes an empty piece for the end of the body.
            assert!(!piece.is_empty() || incoming.has_ended());
            take(&piece);
        }

        Ok(Ending {
            status: head.status,
            headers: head.headers,
            consumed: consumed.get(),
            is_reusable: incoming.into_connection().is_some(),
        })
    })
}
