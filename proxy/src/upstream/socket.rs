//! A TCP connection that is read in few, large pieces.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tokio_util::io::poll_read_buf;

/// rustls by itself asks the kernel for 4 KiB at a time. This takes a watch's whole window of
/// 64 KiB in one read, with what HTTP/2 and TLS add to it.
const BUFFER_BYTES: usize = 68 << 10;

/// A connection to the upstream, with TLS or without.
pub(super) type Io = Either<TlsStream<Socket>, Socket>;

/// The socket under a connection.
pub(super) fn socket_of(io: &mut Io) -> &mut Socket {
    match io {
        Either::Left(tls) => tls.get_mut().0,
        Either::Right(plain) => plain,
    }
}

pub(super) struct Socket {
    /// `None` during a pause, and after one that was cancelled.
    tcp: Option<TcpStream>,
    /// Not zeroed, so that only the part that has been used is resident.
    unread: BytesMut,
}

impl Socket {
    pub(super) fn new(tcp: TcpStream) -> Self {
        Self {
            tcp: Some(tcp),
            unread: BytesMut::new(),
        }
    }

    /// How much can be read without asking the kernel.
    pub(super) fn unread(&self) -> usize {
        self.unread.len()
    }

    /// Lets what arrives gather in the kernel. The socket leaves tokio's reactor meanwhile, since
    /// merely not reading would still wake a thread for each packet.
    pub(super) async fn pause(&mut self, duration: Duration) -> io::Result<()> {
        let unwatched = self
            .tcp
            .take()
            .ok_or(io::ErrorKind::NotConnected)?
            .into_std()?;
        tokio::time::sleep(duration).await;
        self.tcp = Some(TcpStream::from_std(unwatched)?);
        Ok(())
    }
}

fn connected(tcp: &mut Option<TcpStream>) -> io::Result<Pin<&mut TcpStream>> {
    Ok(Pin::new(tcp.as_mut().ok_or(io::ErrorKind::NotConnected)?))
}

impl AsyncBufRead for Socket {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let Self { tcp, unread } = self.get_mut();
        if unread.is_empty() {
            unread.reserve(BUFFER_BYTES);
            ready!(poll_read_buf(connected(tcp)?, context, unread))?;
        }
        Poll::Ready(Ok(unread))
    }

    fn consume(mut self: Pin<&mut Self>, length: usize) {
        self.unread.advance(length);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        output: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let unread = ready!(self.as_mut().poll_fill_buf(context))?;
        let length = unread.len().min(output.remaining());
        output.put_slice(&unread[..length]);
        self.consume(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        connected(&mut self.tcp)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices {
            // `send` takes a shorter way through the kernel than `writev`.
            [only] => self.poll_write(context, only),
            _ => connected(&mut self.tcp)?.poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        connected(&mut self.tcp)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        connected(&mut self.tcp)?.poll_shutdown(context)
    }
}
