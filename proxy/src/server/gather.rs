//! Sends all the HTTP/2 frames that are ready with one system call.
//!
//! h2 flushes after each frame of data, and those calls cost more than rewriting and encrypting the
//! data.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

const MAX_GATHERED_BYTES: usize = 128 << 10;
/// A smaller write is not a data frame that h2 flushes on its own, so no more is likely to follow
/// at once, and its flush is not put off.
const MIN_DEFERRED_BYTES: usize = 256;

/// For HTTP/2, leaves what is written in rustls' own queue until that is full or h2 has no more to
/// send.
pub(super) struct Gathering {
    stream: TlsStream<TcpStream>,
    is_http2: bool,
    expects_more: bool,
}

impl Gathering {
    pub(super) fn new(mut stream: TlsStream<TcpStream>) -> Self {
        let session = stream.get_mut().1;
        let is_http2 = session.alpn_protocol() == Some(b"h2");
        session.set_buffer_limit(Some(MAX_GATHERED_BYTES));
        Self {
            stream,
            is_http2,
            expects_more: false,
        }
    }
}

impl AsyncWrite for Gathering {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if !self.is_http2 {
            return Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        }
        let mut queued = self.stream.get_mut().1.writer().write_vectored(slices)?;
        if queued == 0 {
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            queued = self.stream.get_mut().1.writer().write_vectored(slices)?;
        }
        self.expects_more = queued >= MIN_DEFERRED_BYTES;
        Poll::Ready(Ok(queued))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.expects_more) {
            // h2 is polled again at once. If it has written no more by then, that flush goes
            // through.
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Gathering {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
