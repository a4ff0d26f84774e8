//! What a stream holds: an event that is being put together, and chunks that its client has not
//! read.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};

use crate::body::ChunkSource;
use crate::budget::Held;
use crate::upstream::STREAM_WINDOW;
use crate::{Body, Budget, Charge, Status};

/// An event that is still unfinished at this size needs room for the largest there is.
const SMALL_EVENT_BYTES: usize = 16 << 10;
/// An object of etcd's limit, and its rewritten copy.
const LARGE_EVENT_BYTES: usize = 3 << 20;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(10);
/// What HTTP/2 keeps for a frame besides its payload.
const FRAME_BYTES: usize = 512;

/// Follows where a watch's events end.
#[derive(Default)]
struct Framing {
    is_protobuf: bool,
    /// How much of the present event has come.
    seen: usize,
    /// Of a protobuf event, as far as its first four bytes have come.
    length: usize,
}

/// Makes the watches of a budget put large events together a few at a time.
pub(crate) fn assemble_in_turn(body: Body, is_protobuf: bool, budget: Budget) -> Body {
    Body::from_source(BudgetedWatch {
        body,
        framing: Framing {
            is_protobuf,
            ..Default::default()
        },
        room: None,
        budget,
    })
}

struct BudgetedWatch {
    body: Body,
    framing: Framing,
    /// Held while a large event is on its way.
    room: Option<Charge>,
    budget: Budget,
}

impl ChunkSource for BudgetedWatch {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        if self.framing.seen >= SMALL_EVENT_BYTES && self.room.is_none() {
            // While the watch waits, it holds the start of the event and the upstream's window.
            let _while_waiting = self
                .budget
                .overdraw(self.framing.seen + STREAM_WINDOW as usize);
            self.budget.check_overdraft()?;
            let room = self.budget.charge_within(LARGE_EVENT_BYTES, WAIT_FOR_ROOM);
            self.room = Some(Box::pin(room).await?);
        }

        let Some(chunk) = self.body.try_next().await? else {
            return Ok(None);
        };

        if self.framing.ends_an_event(&chunk) {
            self.room = None;
        }
        Ok(Some(chunk))
    }
}

/// Charges each chunk until it is sent, and resets the stream if unread chunks take the budget far
/// past its limit.
pub(crate) fn charge_unread(body: Body, budget: Budget) -> Body {
    let mut backlog = Weak::new();
    Body::from_stream(body.map(move |chunk| {
        let chunk = chunk?;
        budget.check_overdraft()?;
        // While any chunk is unsent, the upstream's window may be filling behind it.
        let behind = backlog
            .upgrade()
            .unwrap_or_else(|| Arc::new(budget.overdraw(STREAM_WINDOW as usize)));
        backlog = Arc::downgrade(&behind);
        let own = budget.overdraw(chunk.len() + FRAME_BYTES);
        Ok(Bytes::from_owner(Held {
            bytes: chunk,
            _charge: (own, behind),
        }))
    }))
}

impl Framing {
    /// Follows the stream through one more chunk. A JSON event ends with a newline, and a protobuf
    /// event starts with its length in four bytes.
    fn ends_an_event(&mut self, mut chunk: &[u8]) -> bool {
        if !self.is_protobuf {
            let end = memchr::memrchr(b'\n', chunk);
            self.seen = end.map_or(self.seen + chunk.len(), |end| chunk.len() - end - 1);
            return end.is_some();
        }

        let mut has_ended = false;
        while let Some(&byte) = chunk.first() {
            let step = match self.seen.checked_sub(4) {
                None => {
                    self.length = self.length << 8 | usize::from(byte);
                    1
                }
                Some(content) => chunk.len().min(self.length - content),
            };
            self.seen += step;
            chunk = &chunk[step..];
            if self.seen >= 4 && self.seen - 4 == self.length {
                self.seen = 0;
                self.length = 0;
                has_ended = true;
            }
        }
        has_ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unfinished_event_is_measured_however_the_chunks_fall() {
        let protobuf: &[u8] = b"\0\0\0\x02ab\0\0\0\0\0\0\x01\0abc";
        for (is_protobuf, stream, unfinished) in [(true, protobuf, 7), (false, b"{}\n{}\n{\"a", 3)]
        {
            for size in 1..=stream.len() {
                let mut framing = Framing {
                    is_protobuf,
                    ..Default::default()
                };
                assert!(
                    stream
                        .chunks(size)
                        .filter(|chunk| framing.ends_an_event(chunk))
                        .count()
                        > 0
                );
                assert_eq!(framing.seen, unfinished);
            }
        }
    }
}
