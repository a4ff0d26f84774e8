use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::TryStreamExt;
use kubeveil_translate::{JsonFrames, JsonPatcher};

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
    let state = (patcher, body, Vec::new(), VecDeque::new());
    Ok(Body::unfold(
        state,
        |(mut patcher, mut body, mut slices, mut merged)| async move {
            loop {
                if let Some(next) = merged.pop_front() {
                    return Ok(Some((next, (patcher, body, slices, merged))));
                }
                let Some(chunk) = body.try_next().await? else {
                    return patcher
                        .finish()
                        .map(|()| None)
                        .map_err(Status::untranslatable);
                };
                patcher
                    .feed(chunk, &mut slices)
                    .map_err(Status::untranslatable)?;
                super::merge_small(&mut slices, &mut merged);
            }
        },
    ))
}

/// A watch. Each chunk of the result holds whole events, so the watch can be ended after any of
/// them.
pub(super) fn events(patcher: JsonPatcher, body: Body) -> Body {
    Body::unfold(
        (patcher, body, JsonFrames::default()),
        |(mut patcher, mut body, mut frames)| async move {
            let mut events = Vec::new();
            let mut slices = Vec::new();
            while events.is_empty() {
                let Some(chunk) = body.try_next().await? else {
                    return frames
                        .finish()
                        .map(|()| None)
                        .map_err(Status::untranslatable);
                };
                frames
                    .feed(chunk, &mut events)
                    .map_err(Status::untranslatable)?;
            }
            for event in events {
                patcher
                    .feed(event, &mut slices)
                    .map_err(Status::untranslatable)?;
                slices.push(Bytes::from_static(b"\n"));
            }
            Ok(Some((slices.concat().into(), (patcher, body, frames))))
        },
    )
}
