//! Rewrites a protobuf response.
//!
//! An edit changes every enclosing length, and lengths come first, so a message is held whole.

use std::iter;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{TryStreamExt, stream};
use http::{Method, StatusCode};
use kubeveil_translate::{ApiRequest, Layout, Translator, protobuf_length};

use super::MAX_MESSAGE_BYTES;
use crate::body::ChunkSource;
use crate::{Body, Call, Charge, Status};

/// Enough to hold a body's length.
const START_BYTES: usize = 512;
/// The envelope's last fields, which the length does not count.
const TRAILER_BYTES: usize = 64;

/// How long the answer to a write waits for room. It cannot be asked for again.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(30);
/// A list leaves in parts of this size, so that its deadline sees a slow reader move.
const PART_BYTES: usize = 64 << 10;

/// The message is not held, and this is the answer for a client that takes no JSON.
pub(super) struct NoRoom(pub(super) Status);

/// An object or a list.
pub(super) async fn document(
    translator: &Translator,
    call: &Call,
    layout: Layout,
    mut body: Body,
) -> Result<Result<Body, NoRoom>, Status> {
    body.read_ahead(START_BYTES).await?;
    let announced = protobuf_length(body.start())
        .ok_or_else(|| malformed("it does not start with an envelope"))?;
    let length = announced.saturating_add(TRAILER_BYTES);
    if length > MAX_MESSAGE_BYTES {
        return Ok(Err(too_large()));
    }

    let reserved = match call.budget().charge(length) {
        Ok(reserved) => reserved,
        // A read can be sent again, for JSON, which streams and needs no room.
        Err(refusal) if call.method() == Method::GET => return Ok(Err(NoRoom(refusal))),
        Err(_) => Box::pin(wait_for_room(call, length)).await?,
    };

    if layout == Layout::List {
        return list(translator, &call.request, body, length, reserved)
            .await
            .map(Ok);
    }

    body.read_ahead(length).await?;
    let message = body
        .whole()
        .filter(|message| message.len() <= length)
        .ok_or_else(too_long)?;
    let slices = translator
        .protobuf_to_virtual(&call.request, layout, message)
        .map_err(Status::untranslatable)?;
    Ok(Ok(reserved.attach(slices.concat().into()).into()))
}

async fn list(
    translator: &Translator,
    request: &ApiRequest,
    mut body: Body,
    mut room: usize,
    reserved: Charge,
) -> Result<Body, Status> {
    let mut patcher = translator
        .protobuf_list_to_virtual(request, body.start())
        .map_err(Status::untranslatable)?;
    while let Some(chunk) = body.try_next().await? {
        room = room.checked_sub(chunk.len()).ok_or_else(too_long)?;
        patcher.feed(chunk).map_err(Status::untranslatable)?;
    }

    let [head, items, trailer] = patcher.finish().map_err(Status::untranslatable)?;
    let mut items = reserved.attach(items);
    let parts = iter::from_fn(move || {
        (!items.is_empty()).then(|| items.split_to(PART_BYTES.min(items.len())))
    });
    let chunks = iter::once(head).chain(parts).chain([trailer]);
    Ok(Body::from_stream(stream::iter(chunks.map(Ok))))
}

/// A watch: events that each follow their length. Each chunk of the result holds whole events.
pub(super) fn events(translator: Translator, request: ApiRequest, body: Body) -> Body {
    Body::from_source(Events {
        translator,
        request,
        body,
        held: BytesMut::new(),
    })
}

struct Events {
    translator: Translator,
    request: ApiRequest,
    body: Body,
    /// The start of an event that has not arrived whole.
    held: BytesMut,
}

impl ChunkSource for Events {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        let mut output = Vec::new();
        while output.is_empty() {
            match self.body.try_next().await? {
                Some(chunk) => self.held.extend_from_slice(&chunk),
                None if self.held.is_empty() => return Ok(None),
                None => return Err(malformed("the last event stops short")),
            }
            while let Some(event) = next_event(&mut self.held)? {
                self.write_event(&event, &mut output)?;
            }
        }

        // An idle watch must not keep the buffer of its largest event.
        if self.held.is_empty() {
            self.held = BytesMut::new();
        }
        Ok(Some(output.into()))
    }
}

impl Events {
    fn write_event(&self, event: &Bytes, output: &mut Vec<u8>) -> Result<(), Status> {
        let slices = self
            .translator
            .protobuf_to_virtual(&self.request, Layout::Watch, event)
            .map_err(Status::untranslatable)?;
        output.put_u32(slices.iter().map(Bytes::len).sum::<usize>() as u32);
        for slice in &slices {
            output.extend_from_slice(slice);
        }
        Ok(())
    }
}

fn next_event(held: &mut BytesMut) -> Result<Option<Bytes>, Status> {
    let Some(length) = held
        .first_chunk()
        .map(|length| u32::from_be_bytes(*length) as usize)
    else {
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

async fn wait_for_room(call: &Call, length: usize) -> Result<Charge, Status> {
    let room = call.budget().charge_within(length, WAIT_FOR_ROOM).await;
    // Not the budget's own 429, on which the client would repeat the write.
    room.map_err(|_| {
        Status::new(
            StatusCode::GATEWAY_TIMEOUT,
            "the write is done, but there is no room for its answer",
        )
    })
}

fn too_long() -> Status {
    malformed("it is longer than it said")
}

fn too_large() -> NoRoom {
    let message =
        "the protobuf response is too large to translate; accept JSON as well, or set a limit";
    NoRoom(Status::new(StatusCode::INSUFFICIENT_STORAGE, message))
}
