//! HTTP/1.1 for ordinary calls, whose request is in memory whole.
//!
//! hyper's client needs a task for each connection, and passes each chunk through a channel. This
//! one runs in the caller's own future, and yields all the chunks that have arrived as one.
//!
//! The fuzz target `http1` compiles this folder against stand-ins for what it imports from the rest
//! of the crate. A new import needs one there too.

mod framing;
mod head;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use http::response::Parts;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWriteExt};
use tokio::task::coop::unconstrained;

use self::framing::Framing;
pub(super) use self::head::request as request_head;
use super::socket::{Io, socket_of};

const MAX_HEAD_BYTES: usize = 400 << 10;
const USUAL_HEAD_BYTES: usize = 1 << 10;
/// A piece of a body ends with the TLS record that takes it past this.
const PIECE_BYTES: usize = 48 << 10;

/// The API server writes a list as it encodes it, a few kilobytes at a time, and waking for each of
/// them costs several times what rewriting does. So once a body is this long, a trickle gets time
/// to gather.
const LONG_BODY_BYTES: usize = 64 << 10;
const TRICKLE_BYTES: usize = 32 << 10;
const PAUSE: Duration = Duration::from_millis(1);

/// A connection on which no request is under way.
pub(super) struct Connection(Box<Io>);

/// The body of a response, with the connection that it arrives on. Dropping it cancels the request.
pub(super) struct Incoming {
    io: Box<Io>,
    framing: Framing,
    may_reuse: bool,
    received: usize,
    /// What had been received when there was last nothing to read.
    received_at_lull: usize,
    should_pause: bool,
}

impl Connection {
    pub(super) fn new(io: Io) -> Self {
        Self(Box::new(io))
    }

    /// Whether the server has neither closed it nor sent what nobody asked for, as far as is known.
    pub(super) fn is_quiet(&mut self) -> bool {
        unconstrained(self.0.fill_buf()).now_or_never().is_none()
    }

    /// Sends a request, and reads the head of its final response.
    pub(super) async fn send(mut self, head: &[u8], body: &[u8]) -> io::Result<(Parts, Incoming)> {
        let is_all_sent = self.write(head, body).await;
        let response = loop {
            match self.read_head().await {
                Ok(response) if response.is_interim() => {}
                Ok(response) => break response,
                // If the write failed too, its error came first and says more.
                Err(unread) => return Err(is_all_sent.err().unwrap_or(unread)),
            }
        };

        let incoming = Incoming {
            io: self.0,
            framing: response.framing,
            may_reuse: response.keeps_alive && matches!(is_all_sent, Ok(true)),
            received: 0,
            received_at_lull: 0,
            should_pause: false,
        };
        Ok((response.parts, incoming))
    }

    /// Stops early, with `false`, if the server answers without reading the rest: with a 403, say.
    async fn write(&mut self, head: &[u8], body: &[u8]) -> io::Result<bool> {
        let mut request = head.chain(body);
        poll_fn(|context| {
            if pin!(self.0.write_all_buf(&mut request))
                .poll(context)?
                .is_ready()
                && pin!(self.0.flush()).poll(context)?.is_ready()
            {
                return Poll::Ready(Ok(true));
            }
            Pin::new(&mut self.0)
                .poll_fill_buf(context)
                .map_ok(|_| false)
        })
        .await
    }

    async fn read_head(&mut self) -> io::Result<head::Response> {
        let mut head = Vec::with_capacity(USUAL_HEAD_BYTES);
        while head.len() < MAX_HEAD_BYTES {
            let input = self.0.fill_buf().await?;
            let known = head.len();
            if input.is_empty() {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it closed the connection",
                ));
            }

            // Only a little is copied at a time, since most of the input may be the body.
            head.extend_from_slice(&input[..input.len().min(USUAL_HEAD_BYTES)]);
            let length = head::length(&head, known);
            head.truncate(length.unwrap_or(head.len()));
            self.0.consume(head.len() - known);
            if length.is_some() {
                return head::Response::parse(&head.into());
            }
        }
        Err(malformed("its headers are larger than 400 KiB"))
    }
}

impl Incoming {
    /// Waits for more of the body. The piece is empty only if the body has ended.
    pub(super) async fn next_piece(&mut self) -> io::Result<Bytes> {
        if std::mem::take(&mut self.should_pause) {
            Box::pin(socket_of(&mut self.io).pause(PAUSE)).await?;
        }
        poll_fn(|context| match self.arrived(context) {
            Ok(piece) if piece.is_empty() && !self.has_ended() => Poll::Pending,
            piece => Poll::Ready(piece),
        })
        .await
    }

    /// What can be had without waiting, which may be nothing.
    pub(super) fn arrived(&mut self, context: &mut Context<'_>) -> io::Result<Bytes> {
        let mut piece = Vec::new();
        let is_lull = self.poll_fill(context, &mut piece)?.is_pending();
        self.received = self.received.saturating_add(piece.len());
        let burst = self.received - self.received_at_lull;
        if is_lull && burst > 0 {
            self.received_at_lull = self.received;
            self.should_pause = self.received > LONG_BODY_BYTES && burst < TRICKLE_BYTES;
        }
        Ok(piece.into())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.framing.has_ended()
    }

    /// The connection, if it can take another request.
    pub(super) fn into_connection(self) -> Option<Connection> {
        (self.may_reuse && self.has_ended()).then_some(Connection(self.io))
    }

    fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        piece: &mut Vec<u8>,
    ) -> Poll<io::Result<()>> {
        while !self.has_ended() && piece.len() < PIECE_BYTES {
            // One allocation, with room for all that has arrived.
            if piece.capacity() == 0 {
                let decrypted = ready!(Pin::new(&mut self.io).poll_fill_buf(context))?.len();
                piece.reserve(decrypted + socket_of(&mut self.io).unread());
            }
            let input = ready!(Pin::new(&mut self.io).poll_fill_buf(context))?;
            let used = self.framing.decode(input, piece)?;
            self.io.consume(used);
        }
        Poll::Ready(Ok(()))
    }
}

fn malformed(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
