//! A watch's stream of events, in either encoding: taken apart, joined, and put in virtual names.

use bytes::Bytes;
use kubeveil_proxy::{Call, Status};
use kubeveil_translate::{ApiRequest, JsonFrames, JsonPatcher, Layout, Translator};

use super::event::line;
use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::filter::Filter;
use crate::protobuf;
use crate::session::to_virtual;

/// Finds the events in the host's chunks.
pub(super) enum Frames {
    Json(JsonFrames),
    Protobuf(protobuf::Frames),
}

/// Maps the names in whole events.
pub(super) enum Patcher {
    Json(Option<JsonPatcher>),
    Protobuf(Translator, ApiRequest),
}

impl Frames {
    pub(super) fn new(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Json => Self::Json(JsonFrames::default()),
            Encoding::Protobuf => Self::Protobuf(protobuf::Frames::default()),
        }
    }

    pub(super) fn feed(&mut self, chunk: Bytes, events: &mut Vec<Bytes>) -> Result<(), Status> {
        match self {
            Self::Json(frames) => frames.feed(chunk, events).map_err(unreadable),
            Self::Protobuf(frames) => frames.feed(&chunk, events),
        }
    }

    /// Fails if the last event was cut short.
    pub(super) fn finish(&mut self) -> Result<(), Status> {
        match self {
            Self::Json(frames) => frames.finish().map_err(unreadable),
            Self::Protobuf(frames) => frames.finish(),
        }
    }
}

impl Patcher {
    pub(super) fn new(
        encoding: Encoding,
        translator: &Translator,
        watch: &Call,
        filter: &Filter,
    ) -> Self {
        match encoding {
            Encoding::Json => {
                let layout = Layout::of(&watch.request, watch.accepts_table());
                Self::Json(filter.patcher(translator, &watch.request, layout))
            }
            Encoding::Protobuf => Self::Protobuf(translator.clone(), watch.request.clone()),
        }
    }

    pub(super) fn apply(&mut self, events: Bytes) -> Result<Bytes, Status> {
        let (translator, request) = match self {
            Self::Json(patcher) => return to_virtual(patcher, events),
            Self::Protobuf(translator, request) => (translator, request),
        };
        let mut frames = Vec::new();
        protobuf::Frames::default().feed(&events, &mut frames)?;
        let mut output = Vec::with_capacity(events.len());
        for frame in &frames {
            let slices = translator
                .protobuf_to_virtual(request, Layout::Watch, &protobuf::without_length(frame))
                .map_err(unreadable)?;
            protobuf::put_frame(&mut output, &slices);
        }
        Ok(output.into())
    }
}

/// Appends an event that [`Frames`] has found.
pub(super) fn append(encoding: Encoding, event: &[u8], output: &mut Vec<u8>) {
    match encoding {
        Encoding::Json => {
            output.extend_from_slice(event.trim_ascii_end());
            output.push(b'\n');
        }
        Encoding::Protobuf => output.extend_from_slice(event),
    }
}

/// The event that ends a watch with this failure.
pub(super) fn error_event(encoding: Encoding, status: &Status) -> serde_json::Result<Bytes> {
    Ok(match encoding {
        Encoding::Json => line("ERROR", &serde_json::to_string(status)?).into(),
        Encoding::Protobuf => protobuf::error_event(status)?.into(),
    })
}
