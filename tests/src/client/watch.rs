//! A response that is read as it comes.

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::{Client, PATIENCE, Value, block_on, names::name};

/// An open watch.
#[derive(Debug)]
pub struct Watch {
    /// The response's headers.
    pub headers: HeaderMap,
    client: Client,
    origin: String,
    body: Incoming,
    unread: BytesMut,
}

impl Watch {
    pub(crate) fn new(client: Client, origin: String, response: http::Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        Self {
            headers: head.headers,
            client,
            origin,
            body,
            unread: BytesMut::new(),
        }
    }

    /// An event as `TYPE NAMESPACE/NAME`.
    pub fn summary(event: &Value) -> String {
        format!(
            "{} {}",
            event["type"].as_str().unwrap(),
            name(&event["object"])
        )
        .trim_end()
        .into()
    }

    /// The next JSON event.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        match self.try_event() {
            Ok(Some(event)) => event,
            end => panic!("{} ended: {end:?}", self.origin),
        }
    }

    /// The next JSON event, `None` at a clean end, or the error that cut the stream.
    #[track_caller]
    pub fn try_event(&mut self) -> Result<Option<Value>, hyper::Error> {
        let line = self.take(|unread| Some(unread.iter().position(|&byte| byte == b'\n')? + 1))?;
        Ok(line.map(|line| {
            serde_json::from_slice(&line).unwrap_or_else(|error| panic!("{error}: {line:?}"))
        }))
    }

    /// The next protobuf event, without the four bytes of its length.
    #[track_caller]
    pub fn frame(&mut self) -> Bytes {
        let frame = self.take(|unread| {
            let length = 4 + u32::from_be_bytes(*unread.first_chunk()?) as usize;
            (length <= unread.len()).then_some(length)
        });
        frame.unwrap().expect("the watch ended").slice(4..)
    }

    /// The events up to and with the one whose [`summary`](Self::summary) is `last`, without other
    /// bookmarks.
    #[track_caller]
    pub fn until(&mut self, last: &str) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let event = self.event();
            assert!(event["type"] != "ERROR", "{}: {event}", self.origin);
            let is_last = Self::summary(&event) == last;
            if is_last || event["type"] != "BOOKMARK" {
                events.push(event);
            }
            if is_last {
                return events;
            }
        }
    }

    /// As [`until`](Self::until), with each event as its summary.
    #[track_caller]
    pub fn summaries_until(&mut self, last: &str) -> Vec<String> {
        self.until(last).iter().map(Self::summary).collect()
    }

    /// Waits until the stream ends, cleanly or not, and returns the events that were left.
    #[track_caller]
    pub fn rest(mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.try_event().ok().flatten()).collect()
    }

    #[track_caller]
    fn take(
        &mut self,
        length: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<Bytes>, hyper::Error> {
        loop {
            if let Some(length) = length(&self.unread) {
                let taken = self.unread.split_to(length).freeze();
                self.client.check(&self.origin, &taken);
                return Ok(Some(taken));
            }
            let Ok(frame) = block_on(async { timeout(PATIENCE, self.body.frame()).await }) else {
                panic!("{} sent no event for {PATIENCE:?}", self.origin)
            };
            let Some(frame) = frame.transpose()? else {
                assert!(
                    self.unread.is_empty(),
                    "{} ended cleanly within an event",
                    self.origin
                );
                return Ok(None);
            };
            self.unread
                .extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }
}
