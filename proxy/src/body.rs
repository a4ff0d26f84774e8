//! The body of a request or a response.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body::{Frame, SizeHint};
use sync_wrapper::SyncWrapper;

use crate::{Charge, Status};

/// The most that [`Body::bytes`] holds.
const MAX_WHOLE: usize = 64 << 20;

/// A body that is in memory, or still streaming. It is a [`Stream`] of its chunks as well.
///
/// An error in mid-stream resets the client's stream, so that a part never looks like the whole.
#[derive(Default)]
pub struct Body {
    /// What has been read already, and comes first.
    ready: Bytes,
    rest: Option<SyncWrapper<BoxStream<'static, Result<Bytes, Status>>>>,
}

/// A stage that makes the chunks of a body, mostly from those of another body.
pub(crate) trait ChunkSource: Send + 'static {
    /// The next chunk, or `None` at the end. It is not called again after `None` or an error.
    fn next_chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>, Status>> + Send;
}

impl Body {
    /// A body that yields these chunks, each one as soon as it comes.
    pub fn from_stream(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Self {
        Self {
            ready: Bytes::new(),
            rest: Some(SyncWrapper::new(chunks.boxed())),
        }
    }

    /// The whole body, up to 64 MiB.
    pub async fn bytes(mut self) -> Result<Bytes, Status> {
        self.read_ahead(MAX_WHOLE).await?;
        let whole = self.whole().cloned();
        whole.ok_or_else(|| Status::bad_gateway("the API server's response is larger than 64 MiB"))
    }

    /// The whole body, parsed as JSON.
    pub async fn json<T: serde::de::DeserializeOwned>(self) -> Result<T, Status> {
        serde_json::from_slice(&self.bytes().await?).map_err(|cause| {
            Status::bad_gateway(format!("cannot read the API server's response: {cause}"))
        })
    }

    /// Reads until the body ends or more than `limit` bytes are in memory. Nothing is consumed.
    pub(crate) async fn read_ahead(&mut self, limit: usize) -> Result<(), Status> {
        let mut joined = Vec::new();
        while let Some(rest) = self
            .rest
            .as_mut()
            .filter(|_| self.ready.len() + joined.len() <= limit)
        {
            match rest.get_mut().try_next().await? {
                None => self.rest = None,
                // A body of one chunk is the usual case, and is not copied.
                Some(chunk) if self.ready.is_empty() && joined.is_empty() => self.ready = chunk,
                Some(chunk) => {
                    let first = std::mem::take(&mut self.ready);
                    joined.reserve(first.len() + chunk.len());
                    joined.extend_from_slice(&first);
                    joined.extend_from_slice(&chunk);
                }
            }
        }

        if !joined.is_empty() {
            self.ready = joined.into();
        }
        Ok(())
    }

    /// Puts `start` before a body of which nothing has been read ahead.
    pub(crate) fn starting_with(self, start: Bytes) -> Self {
        debug_assert!(self.ready.is_empty());
        Self {
            ready: start,
            ..self
        }
    }

    /// Keeps `charge` until the body ends or is dropped.
    #[must_use]
    pub fn holding(self, charge: Charge) -> Self {
        Self::from_stream(self.inspect(move |_| _ = &charge))
    }

    /// What has been read ahead.
    pub(crate) fn start(&self) -> &[u8] {
        &self.ready
    }

    /// The bytes, if all of them are in memory.
    pub(crate) fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.ready)
    }

    /// A body that asks `source` for a chunk each time that the last one has been taken.
    pub(crate) fn from_source(source: impl ChunkSource) -> Self {
        Self::from_stream(stream::try_unfold(source, |mut source| async move {
            let chunk = source.next_chunk().await?;
            Ok(chunk.map(|chunk| (chunk, source)))
        }))
    }
}

impl From<Bytes> for Body {
    fn from(ready: Bytes) -> Self {
        Self { ready, rest: None }
    }
}

impl Stream for Body {
    type Item = Result<Bytes, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if !self.ready.is_empty() {
            return Poll::Ready(Some(Ok(std::mem::take(&mut self.ready))));
        }
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(None);
        };
        let next = ready!(rest.get_mut().poll_next_unpin(context));
        if next.is_none() {
            self.rest = None;
        }
        Poll::Ready(next)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        self.poll_next(context).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.whole().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        self.whole().map_or_else(SizeHint::default, |bytes| {
            SizeHint::with_exact(bytes.len() as u64)
        })
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The contents may be a Secret.
        formatter.debug_struct("Body").finish_non_exhaustive()
    }
}
