//! The stand-in's responses, framed as the API server frames them: with its headers, and with no
//! length.

use std::iter::{once, repeat_n};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use kubeveil_benches::workload::HOST_NAMESPACE;
use kubeveil_benches::{Capture, JSON};
use memchr::memmem;

/// Asks for a watch that sends one event, and then nothing.
pub(crate) const IDLE_QUERY: &str = "labelSelector=idle";
/// Asks for a list of at least [`HUGE_BYTES`].
pub(crate) const HUGE_QUERY: &str = "labelSelector=huge";
pub(crate) const HUGE_BYTES: usize = 400_000_000;
/// What each tunnel carries.
pub(crate) const TUNNEL_MIB: usize = 16;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const ANY_UUID: &str = "3f1c9a52-7b0e-4d68-a1f4-5c2e8d907b36";

pub(super) type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub(super) struct Replies {
    pod: Bytes,
    list: Bytes,
    protobuf_list: Bytes,
    events: Vec<Bytes>,
}

impl Replies {
    pub(super) fn load() -> Result<Self> {
        let watch = Capture::Watch.load()?;
        Ok(Self {
            pod: Capture::Pod.load()?,
            list: Capture::List.load()?,
            protobuf_list: Capture::ProtobufList.load()?,
            events: watch
                .split_inclusive(|byte| *byte == b'\n')
                .map(|event| watch.slice_ref(event))
                .collect(),
        })
    }

    /// The answer to a read, or to a write of `written`.
    pub(super) fn pod(&self, written: &[u8]) -> Result<Response<Body>> {
        let has_host_name = memmem::find(written, HOST_NAMESPACE.as_bytes()).is_some();
        ensure!(
            written.is_empty() || has_host_name,
            "a write was not rewritten"
        );
        reply(JSON, stream::iter([self.pod.clone()]))
    }

    pub(super) fn collection(&self, request: &Request<Incoming>) -> Result<Response<Body>> {
        let asks = |pair| {
            request
                .uri()
                .query()
                .is_some_and(|query| query.split('&').any(|other| other == pair))
        };
        let accept = request
            .headers()
            .get(ACCEPT)
            .map(|accept| accept.as_bytes())
            .unwrap_or_default();
        let (media_type, chunks) = match (accept.starts_with(PROTOBUF.as_bytes()), asks(HUGE_QUERY))
        {
            _ if asks(IDLE_QUERY) => {
                return reply(
                    JSON,
                    stream::iter([self.events[0].clone()]).chain(stream::pending()),
                );
            }
            _ if asks("watch=true") => (JSON, self.events.clone()),
            (false, false) => (JSON, vec![self.list.clone()]),
            (false, true) => (JSON, self.huge_json()),
            (true, false) => (PROTOBUF, vec![self.protobuf_list.clone()]),
            (true, true) => (PROTOBUF, self.huge_protobuf()?),
        };
        reply(media_type, stream::iter(chunks))
    }

    fn huge_json(&self) -> Vec<Bytes> {
        let items = Bytes::from([self.pod.trim_ascii_end(), b","].concat().repeat(500));
        let start = Bytes::from(r#"{"kind":"PodList","apiVersion":"v1","metadata":{},"items":["#);
        let copies = repeat_n(items.clone(), HUGE_BYTES.div_ceil(items.len()));
        once(start)
            .chain(copies)
            .chain([self.pod.clone(), "]}\n".into()])
            .collect()
    }

    fn huge_protobuf(&self) -> Result<Vec<Bytes>> {
        let envelope = self
            .protobuf_list
            .get(4..)
            .context("the capture is too short")?;
        let (_type, rest) = first_field(envelope)?;
        let (list, trailer) = first_field(rest)?;
        let (_metadata, items) = first_field(list)?;
        let copies = HUGE_BYTES.div_ceil(items.len());

        let mut start = self.protobuf_list[..=self.protobuf_list.len() - rest.len()].to_vec();
        let mut length = copies * items.len();
        while length >= 0x80 {
            start.push(length as u8 | 0x80);
            length >>= 7;
        }
        start.push(length as u8);
        let [items, trailer] = [items, trailer].map(|part| self.protobuf_list.slice_ref(part));
        Ok(once(start.into())
            .chain(repeat_n(items, copies))
            .chain([trailer])
            .collect())
    }
}

/// The contents of a message's first field, which has a one-byte tag and a length, and what follows
/// it.
fn first_field(message: &[u8]) -> Result<(&[u8], &[u8])> {
    let split = || {
        let after_tag = message.get(1..)?;
        let (length, rest) =
            after_tag.split_at(after_tag.iter().position(|byte| *byte < 0x80)? + 1);
        rest.split_at_checked(
            length
                .iter()
                .rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)),
        )
    };
    split().context("the capture is no protobuf list")
}

fn reply(
    media_type: &str,
    chunks: impl Stream<Item = Bytes> + Send + 'static,
) -> Result<Response<Body>> {
    let response = Response::builder()
        .header("audit-id", ANY_UUID)
        .header(CACHE_CONTROL, "no-cache, private")
        .header(CONTENT_TYPE, media_type)
        .header("x-kubernetes-pf-flowschema-uid", ANY_UUID)
        .header("x-kubernetes-pf-prioritylevel-uid", ANY_UUID);
    Ok(
        response
            .body(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync())?,
    )
}
