//! Ends a watch with an ERROR event, for a cause that the host does not know.

use futures_util::{StreamExt, stream};
use http::StatusCode;
use kubeveil_proxy::{Body, Response, Status};

use super::framing::error_event;
use crate::encoding::Encoding;
use crate::error::unreadable;

/// Where a stream of events stands.
#[derive(Default)]
struct Position {
    /// In protobuf, the part of a frame's length that has come.
    length: Vec<u8>,
    /// How much of an event has not come. In JSON, any number but zero stands for the rest of a line.
    missing: usize,
}

/// Passes a watch's events on until `failure` completes, and then ends it with that, between two
/// events. With 410, its client lists again. The response may be the view's or the host's.
pub fn end_watch(
    response: Response,
    failure: impl Future<Output = Status> + Send + 'static,
) -> Response {
    if response.status() != StatusCode::OK {
        return response;
    }
    let (head, body) = response.into_parts();
    let encoding = Encoding::of_response(&head.headers);
    let start = (body, Position::default(), Box::pin(failure));
    let events = stream::unfold(Some(start), move |state| async move {
        let (mut body, mut position, mut failure) = state?;
        let chunk = tokio::select! {
            biased;
            status = &mut failure, if position.is_between_events() => {
                return Some((error_event(encoding, &status).map_err(unreadable), None));
            }
            chunk = body.next() => chunk?,
        };
        if let Ok(chunk) = &chunk {
            position.pass(encoding, chunk);
        }
        Some((chunk, Some((body, position, failure))))
    });
    Response::from_parts(head, Body::from_stream(events))
}

impl Position {
    fn is_between_events(&self) -> bool {
        self.length.is_empty() && self.missing == 0
    }

    fn pass(&mut self, encoding: Encoding, mut chunk: &[u8]) {
        if encoding == Encoding::Json {
            self.missing = chunk
                .last()
                .map_or(self.missing, |last| usize::from(*last != b'\n'));
            return;
        }
        loop {
            let content = chunk.len().min(self.missing);
            self.missing -= content;
            let Some((next, rest)) = chunk[content..].split_first() else {
                return;
            };
            chunk = rest;
            self.length.push(*next);
            if let Ok(whole) = <[u8; 4]>::try_from(&self.length[..]) {
                self.missing = u32::from_be_bytes(whole) as usize;
                self.length.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_events_are_found_however_the_stream_is_cut() {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            let event = error_event(encoding, &Status::unavailable("gone")).unwrap();
            let two = [&event[..], &event].concat();
            for cut in 0..=two.len() {
                let mut position = Position::default();
                position.pass(encoding, &two[..cut]);
                assert_eq!(position.is_between_events(), cut % event.len() == 0);
                position.pass(encoding, &two[cut..]);
                assert!(position.is_between_events());
            }
        }
    }
}
