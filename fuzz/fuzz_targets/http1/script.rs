//! A socket that plays back a response in pieces, and then closes.

use std::cell::Cell;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

/// More polls than any input needs, so that a client that hangs fails at once.
const MAX_POLLS: usize = 1 << 22;

pub(crate) struct Script {
    response: Vec<u8>,
    /// The sizes of the pieces, which take turns.
    sizes: [usize; 2],
    arrived: usize,
    consumed: Rc<Cell<usize>>,
    /// hyper refuses a response that comes before its request.
    has_request: bool,
}

impl Script {
    pub(crate) fn new(response: &[u8], sizes: [usize; 2]) -> Self {
        Self {
            response: response.to_vec(),
            sizes,
            arrived: 0,
            consumed: Rc::default(),
            has_request: false,
        }
    }

    /// Follows how many bytes the client has taken, also once the client owns the socket.
    pub(crate) fn consumed(&self) -> Rc<Cell<usize>> {
        Rc::clone(&self.consumed)
    }

    pub(crate) fn unread(&self) -> usize {
        self.arrived - self.consumed.get()
    }

    pub(crate) async fn pause(&mut self, _: Duration) -> io::Result<()> {
        Ok(())
    }
}

/// Polls until the future ends. A script wakes nobody, since its next piece is always due.
pub(crate) fn run<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let mut context = Context::from_waker(Waker::noop());
    for _ in 0..MAX_POLLS {
        if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
            return output;
        }
    }
    panic!("the client waits, though the connection has closed");
}

impl AsyncBufRead for Script {
    fn poll_fill_buf(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        if !this.has_request {
            return Poll::Pending;
        }
        // The client has to wait for each piece, as it does on a network.
        if this.unread() == 0 && this.arrived < this.response.len() {
            this.arrived += this.sizes[0].min(this.response.len() - this.arrived);
            this.sizes.reverse();
            return Poll::Pending;
        }
        Poll::Ready(Ok(&this.response[this.consumed.get()..this.arrived]))
    }

    fn consume(self: Pin<&mut Self>, length: usize) {
        assert!(length <= self.unread());
        self.consumed.set(self.consumed.get() + length);
    }
}

impl AsyncRead for Script {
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

impl AsyncWrite for Script {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_request = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
