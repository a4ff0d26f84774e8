//! Rewrites a JSON response while it streams.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::TryStreamExt;
use kubeveil_translate::{JsonFrames, JsonPatcher};

use crate::body::ChunkSource;
use crate::{Body, Status};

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
        body,
        frames: JsonFrames::default(),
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
    body: Body,
    frames: JsonFrames,
}

impl ChunkSource for Events {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        let mut events = Vec::new();
        while events.is_empty() {
            let Some(chunk) = self.body.try_next().await? else {
                self.frames.finish().map_err(Status::untranslatable)?;
                return Ok(None);
            };
            self.frames
                .feed(chunk, &mut events)
                .map_err(Status::untranslatable)?;
        }

        let mut slices = Vec::new();
        for event in events {
            self.patcher
                .feed(event, &mut slices)
                .map_err(Status::untranslatable)?;
            slices.push(Bytes::from_static(b"\n"));
        }
        Ok(Some(slices.concat().into()))
    }
}
