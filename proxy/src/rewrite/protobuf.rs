//! An edit changes every enclosing length, and lengths come first, so a message is held whole.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_translate::{ApiRequest, Layout, Translator, protobuf_length};
use tokio::sync::Semaphore;

use crate::{Body, Status};

/// Enough to hold a body's length.
const START_BYTES: usize = 512;
/// The envelope's last fields, which the length does not count.
const TRAILER_BYTES: usize = 64;
/// client-go's limit on an event, and ours on any one message.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const BUDGET_BYTES: usize = 64 << 20;
/// How many slices are merged at a time, which bounds the copy that a slow reader keeps alive.
const SLICES_AT_A_TIME: usize = 256;

/// The memory that all the protobuf lists of one upstream may take while their clients read them.
#[derive(Debug)]
pub(crate) struct HoldBudget(Arc<Semaphore>);

impl Default for HoldBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

/// An object or a list. `None` if it is a list, and past the budget.
pub(super) async fn document(
    translator: &Translator,
    request: &ApiRequest,
    layout: Layout,
    mut body: Body,
    budget: &HoldBudget,
) -> Result<Option<Body>, Status> {
    body.read_ahead(START_BYTES).await?;
    let announced =
        protobuf_length(body.start()).ok_or_else(|| malformed("it does not start with an envelope"))?;
    let length = announced.saturating_add(TRAILER_BYTES);
    // One object may be the answer to a write, which cannot be repeated, so it is always held.
    let charge = if layout == Layout::List { length.min(MAX_MESSAGE_BYTES) as u32 } else { 0 };
    let reserved = Arc::clone(&budget.0).try_acquire_many_owned(charge);
    let Some(reserved) = reserved.ok().filter(|_| length <= MAX_MESSAGE_BYTES) else { return Ok(None) };

    let mut message = Vec::with_capacity(length);
    while let Some(chunk) = body.try_next().await? {
        if message.len() + chunk.len() > length {
            return Err(malformed("it is longer than it said"));
        }
        message.extend_from_slice(&chunk);
    }
    let slices =
        translator.protobuf_to_virtual(request, layout, &message.into()).map_err(Status::untranslatable)?;
    let chunks = stream::iter(slices).chunks(SLICES_AT_A_TIME).flat_map(move |mut slices| {
        let _until_the_body_is_dropped = &reserved;
        let mut merged = Vec::new();
        super::merge_small(&mut slices, &mut merged);
        stream::iter(merged)
    });
    Ok(Some(Body::from_stream(chunks.map(Ok))))
}

/// A watch: events that each follow their length. Each chunk of the result holds whole events.
pub(super) fn events(translator: Translator, request: ApiRequest, body: Body) -> Body {
    Body::unfold(
        (translator, request, body, BytesMut::new()),
        |(translator, request, mut body, mut held)| async move {
            let mut output = Vec::new();
            while output.is_empty() {
                match body.try_next().await? {
                    Some(chunk) => held.extend_from_slice(&chunk),
                    None if held.is_empty() => return Ok(None),
                    None => return Err(malformed("the last event stops short")),
                }
                while let Some(event) = next_event(&mut held)? {
                    let slices = translator
                        .protobuf_to_virtual(&request, Layout::Watch, &event)
                        .map_err(Status::untranslatable)?;
                    output.put_u32(slices.iter().map(Bytes::len).sum::<usize>() as u32);
                    slices.iter().for_each(|slice| output.extend_from_slice(slice));
                }
            }
            // An idle watch must not keep the buffer of its largest event.
            let held = if held.is_empty() { BytesMut::new() } else { held };
            Ok(Some((output.into(), (translator, request, body, held))))
        },
    )
}

fn next_event(held: &mut BytesMut) -> Result<Option<Bytes>, Status> {
    let Some(length) = held.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) else {
        return Ok(None);
    };
    if length > MAX_MESSAGE_BYTES {
        return Err(malformed("an event is larger than 16 MiB"));
    }
    Ok((held.len() >= 4 + length).then(|| {
        held.advance(4);
        held.split_to(length).freeze()
    }))
}

fn malformed(why: &str) -> Status {
    Status::bad_gateway(format!("cannot translate the API server's protobuf: {why}"))
}
