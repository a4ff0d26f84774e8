//! Rewrites a JSON response while it streams.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::stream::ReadyChunks;
use futures_util::{StreamExt, TryStreamExt};
use kubeveil_translate::{Error as TranslateError, JsonPatcher};

use super::MAX_MESSAGE_BYTES;
use crate::body::ChunkSource;
use crate::{Body, Status};

/// Events that have arrived together leave together, in fewer frames and TLS records.
const CHUNKS_AT_A_TIME: usize = 4;

pub(super) fn whole(mut patcher: JsonPatcher, json: Bytes) -> Result<Vec<Bytes>, Status> {
    let mut slices = Vec::new();
    patcher
        .feed(json, &mut slices)
        .and_then(|()| patcher.finish())
        .map_err(Status::untranslatable)?;
    Ok(slices)
}

/// An object or a list, of any size. A chunk is read only when the last one has been taken.
pub(super) fn document(patcher: JsonPatcher, body: Body) -> Result<Body, Status> {
    if let Some(json) = body.whole() {
        return Ok(Bytes::from(whole(patcher, json.clone())?.concat()).into());
    }
    Ok(Body::from_source(Document {
        patcher,
        body,
        slices: Vec::new(),
        merged: VecDeque::new(),
    }))
}

/// A watch. Each chunk of the result holds whole events, so the watch can be ended after any of
/// them.
pub(super) fn events(patcher: JsonPatcher, body: Body) -> Body {
    Body::from_source(Events {
        patcher,
        body: body.ready_chunks(CHUNKS_AT_A_TIME),
        unfinished: Vec::new(),
    })
}

struct Document {
    patcher: JsonPatcher,
    body: Body,
    /// The patcher's output. It is empty between chunks, and kept for its allocation.
    slices: Vec<Bytes>,
    /// What is ready to be sent.
    merged: VecDeque<Bytes>,
}

impl ChunkSource for Document {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        while self.merged.is_empty() {
            let Some(chunk) = self.body.try_next().await? else {
                self.patcher.finish().map_err(Status::untranslatable)?;
                return Ok(None);
            };
            self.patcher
                .feed(chunk, &mut self.slices)
                .map_err(Status::untranslatable)?;
            super::merge_small(&mut self.slices, &mut self.merged);
        }
        Ok(self.merged.pop_front())
    }
}

struct Events {
    patcher: JsonPatcher,
    body: ReadyChunks<Body>,
    /// The rewritten start of an event that has not arrived whole.
    unfinished: Vec<u8>,
}

impl ChunkSource for Events {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        loop {
            let Some(chunks) = self.body.next().await else {
                self.patcher.finish().map_err(Status::untranslatable)?;
                return Ok(None);
            };
            let chunks = chunks.into_iter().collect::<Result<_, _>>()?;
            let events = self.rewrite(chunks).map_err(Status::untranslatable)?;
            if !events.is_empty() {
                return Ok(Some(events));
            }
        }
    }
}

impl Events {
    /// The events that end in these chunks. Each ends its line, and the patcher knows which lines do
    /// so, so nothing else needs to scan them.
    fn rewrite(&mut self, chunks: Vec<Bytes>) -> Result<Bytes, TranslateError> {
        let mut output = std::mem::take(&mut self.unfinished);
        output.reserve(chunks.iter().map(Bytes::len).sum());
        let mut slices = Vec::new();
        let mut finished = 0;
        for line in chunks.into_iter().flat_map(lines) {
            self.patcher.feed(line, &mut slices)?;
            for slice in slices.drain(..) {
                output.extend_from_slice(&slice);
            }
            if self.patcher.is_between_documents() {
                finished = output.len();
            }
        }

        if output.len() - finished > MAX_MESSAGE_BYTES {
            return Err(TranslateError::TooLarge(MAX_MESSAGE_BYTES));
        }
        if finished == 0 {
            self.unfinished = output;
            return Ok(Bytes::new());
        }
        self.unfinished = output.split_off(finished);
        Ok(output.into())
    }
}

fn lines(mut chunk: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || match memchr::memchr(b'\n', &chunk) {
        _ if chunk.is_empty() => None,
        Some(end) if end + 1 < chunk.len() => Some(chunk.split_to(end + 1)),
        _ => Some(std::mem::take(&mut chunk)),
    })
}
