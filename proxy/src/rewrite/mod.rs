//! Rewrites a response from host names to virtual ones.

mod json;
mod protobuf;

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, Entry, LOCATION, WARNING};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use kubeveil_translate::{ApiRequest, Layout, Translator, Verb};

use self::protobuf::NoRoom;
use crate::accept::{JSON, PROTOBUF};
use crate::{Body, Call, Response, Status, call, headers};

/// A failure that quotes a rejected object can be as large as that object.
const MAX_FAILURE_BYTES: usize = 4 << 20;
/// client-go's limit on an event, and ours on any one message.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A smaller slice is copied into its neighbours: each one costs a frame, and often a TLS record.
const MIN_SLICE_BYTES: usize = 16 << 10;

pub(crate) enum Rewritten {
    Done(Response),
    /// The response is protobuf, and there is no room to hold it.
    TooLargeToHold(Status),
}

pub(crate) struct Rewriter<'a> {
    pub(crate) translator: &'a Translator,
    pub(crate) call: &'a Call,
    pub(crate) host_request: &'a ApiRequest,
    /// `None` if a successful body holds no API objects.
    pub(crate) layout: Option<Layout>,
}

impl Rewriter<'_> {
    pub(crate) async fn response(&self, response: Response) -> Result<Rewritten, Status> {
        let (mut head, body) = response.into_parts();
        self.headers(&mut head.headers);
        let is_failure = head.status.is_client_error() || head.status.is_server_error();
        let has_no_body = self.call.method() == Method::HEAD
            || matches!(
                head.status,
                StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
            );
        let body = match self.layout {
            _ if has_no_body => body,
            None if !is_failure => body,
            Some(_) if head.headers.contains_key(CONTENT_ENCODING) => {
                return Err(Status::bad_gateway(
                    "the API server compressed a response, though it was not asked to",
                ));
            }
            Some(layout) if head.status.is_success() => {
                head.headers.remove(CONTENT_LENGTH);
                match self
                    .objects(layout, headers::media_type(&head.headers), body)
                    .await?
                {
                    Ok(body) => body,
                    Err(NoRoom(refusal)) => return Ok(Rewritten::TooLargeToHold(refusal)),
                }
            }
            _ => {
                head.headers.remove(CONTENT_LENGTH);
                self.failure(headers::media_type(&head.headers), body)
                    .await?
            }
        };
        Ok(Rewritten::Done(Response::from_parts(head, body)))
    }

    /// Rewrites the body of a successful response.
    async fn objects(
        &self,
        layout: Layout,
        media_type: &str,
        body: Body,
    ) -> Result<Result<Body, NoRoom>, Status> {
        let translator = self.translator;
        let request = &self.call.request;
        match (media_type, request.verb) {
            (JSON, Verb::Watch) => {
                let patcher = translator.json_to_virtual(request, layout);
                Ok(Ok(json::events(patcher, body)))
            }
            (JSON, _) => json::document(translator.json_to_virtual(request, layout), body).map(Ok),
            (PROTOBUF, Verb::Watch) => {
                let events = protobuf::events(translator.clone(), request.clone(), body);
                Ok(Ok(events))
            }
            (PROTOBUF, _) => protobuf::document(translator, self.call, layout, body).await,
            (other, _) => {
                let message = format!("cannot translate a response of the type {other:?}");
                Err(Status::bad_gateway(message))
            }
        }
    }

    async fn failure(&self, media_type: &str, mut body: Body) -> Result<Body, Status> {
        let is_for_a_pod = call::is_for_a_pod(&self.call.request);
        if is_for_a_pod && media_type != JSON {
            return Ok(body);
        }

        body.read_ahead(MAX_FAILURE_BYTES).await?;
        let whole = match body.whole() {
            // A pod's own failures are its own data.
            whole if is_for_a_pod && !whole.is_some_and(|json| is_status(json)) => return Ok(body),
            Some(whole) => whole.clone(),
            None => {
                return Err(Status::bad_gateway(
                    "the API server's error is larger than 4 MiB",
                ));
            }
        };
        Ok(self.whole_failure(media_type, whole)?.into())
    }

    /// A failure is a Status, or else plain text from something in front of the API server.
    fn whole_failure(&self, media_type: &str, failure: Bytes) -> Result<Bytes, Status> {
        let translator = self.translator;
        let request = &self.call.request;
        let slices = match media_type {
            JSON => json::whole(translator.json_to_virtual(request, Layout::Status), failure)?,
            PROTOBUF => translator
                .protobuf_to_virtual(request, Layout::Status, &failure)
                .map_err(Status::untranslatable)?,
            _ => {
                let text = String::from_utf8_lossy(&failure);
                let mapped = translator.names().text_to_virtual(&text);
                return Ok(mapped.into_owned().into());
            }
        };
        Ok(slices.concat().into())
    }

    /// Maps the only headers that can hold a host name.
    fn headers(&self, headers: &mut HeaderMap) {
        for name in [WARNING, LOCATION] {
            let is_location = name == LOCATION;
            let Entry::Occupied(mut entry) = headers.entry(name) else {
                continue;
            };
            for value in entry.iter_mut() {
                let text = String::from_utf8_lossy(value.as_bytes());
                let mapped = if is_location {
                    self.location(&text)
                } else {
                    self.translator.names().text_to_virtual(&text)
                };
                *value = HeaderValue::from_bytes(mapped.as_bytes())
                    .unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// The API server puts a pod's redirects under that pod's host path, and maybe under its own
    /// address.
    fn location<'t>(&self, location: &'t str) -> Cow<'t, str> {
        let root = |request: &ApiRequest| {
            // After `/api/v1/namespaces/NAMESPACE/RESOURCE/NAME`, whatever those are called.
            request
                .url()
                .split_inclusive('/')
                .take(7)
                .collect::<String>()
        };

        match location
            .split_once(&root(self.host_request))
            .filter(|_| call::is_for_a_pod(self.host_request))
        {
            Some((_, rest)) => (root(&self.call.request) + rest).into(),
            None => location.into(),
        }
    }
}

fn is_status(json: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Typed<'a> {
        kind: &'a str,
    }
    serde_json::from_slice(json).is_ok_and(|typed: Typed<'_>| typed.kind == "Status")
}

/// Moves `slices` to `merged`, with each run of small ones joined.
fn merge_small(slices: &mut Vec<Bytes>, merged: &mut impl Extend<Bytes>) {
    for run in slices.chunk_by(|a, b| a.len() < MIN_SLICE_BYTES && b.len() < MIN_SLICE_BYTES) {
        if let [alone] = run {
            merged.extend([alone.clone()]);
            continue;
        }
        let mut joined = BytesMut::with_capacity(run.iter().map(Bytes::len).sum());
        for slice in run {
            joined.extend_from_slice(slice);
        }
        merged.extend([joined.freeze()]);
    }
    slices.clear();
}
