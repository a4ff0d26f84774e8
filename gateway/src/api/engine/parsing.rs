//! The bodies that the gateway parses itself, which takes many times their size.

use http::header::{CONTENT_TYPE, WARNING};
use http::{HeaderValue, StatusCode};
use k8s_pb::apimachinery::pkg::runtime::Unknown;
use kubeveil_proxy::{Call, Charge, Response, Status};
use kubeveil_translate::BodyFormat;
use prost::Message;
use serde_json::Value;

/// An object is held as it was given, as it was stored, and as it will be.
const PARSED_COPIES: usize = 3;
const VALUE_BYTES: usize = 200;
/// Parsing more takes over a millisecond.
const QUICK_BYTES: usize = 64 << 10;
pub(super) const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

/// Refuses a body past `limit`, and charges the caller for the room that a smaller one will take.
pub(super) async fn room_to_parse(call: &mut Call, limit: usize) -> Result<Charge, Status> {
    call.convert_yaml().await?;
    if call.body().len() > limit {
        let message = format!("Request entity too large: limit is {limit}");
        return Err(Status::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    room_for(call, call.body())
}

pub(super) fn room_for(call: &Call, json: &[u8]) -> Result<Charge, Status> {
    // A map costs far more than its text, and a long string does not.
    let values = json
        .iter()
        .filter(|byte| matches!(byte, b'{' | b','))
        .count();
    call.budget()
        .charge(PARSED_COPIES * (json.len() + values * VALUE_BYTES))
}

/// Runs a job on this many bytes of JSON, off the threads that serve if it may take long.
pub(super) async fn compute<T: Send + 'static>(
    call: &Call,
    bytes: usize,
    job: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    if bytes <= QUICK_BYTES {
        job()
    } else {
        call.budget().work(job).await?
    }
}

/// A body that holds no YAML, as JSON. `decode` reads the message within a protobuf one.
pub(super) fn parse_body(
    format: BodyFormat,
    body: &[u8],
    decode: impl Fn(&[u8]) -> Option<Value>,
) -> Result<Value, Status> {
    let unreadable = |cause: String| Status::bad_request(format!("cannot read the body: {cause}"));
    if format != BodyFormat::Protobuf {
        return serde_json::from_slice(body).map_err(|cause| unreadable(cause.to_string()));
    }
    let envelope = body
        .strip_prefix(PROTOBUF_MAGIC)
        .and_then(|rest| Unknown::decode(rest).ok());
    envelope
        .and_then(|envelope| decode(envelope.raw()))
        .ok_or_else(|| unreadable("it is damaged".into()))
}

pub(super) fn parse_answer(body: &[u8]) -> Result<Value, Status> {
    serde_json::from_slice(body).map_err(|cause| {
        Status::bad_gateway(format!("cannot read the API server's response: {cause}"))
    })
}

/// Adds a warning that clients print.
pub(super) fn warn(response: &mut Response, text: &str) {
    if let Ok(warning) = HeaderValue::try_from(format!("299 - {text:?}")) {
        response.headers_mut().append(WARNING, warning);
    }
}

pub(super) fn is_json(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"))
}

/// Also says whether the response is a 403 whose body passes `test`.
pub(super) async fn inspect_refusal(
    response: Response,
    test: impl FnOnce(&[u8]) -> bool,
) -> Result<(Response, bool), Status> {
    if response.status() != StatusCode::FORBIDDEN {
        return Ok((response, false));
    }
    let (head, body) = response.into_parts();
    let body = body.bytes().await?;
    let passes = test(&body);
    Ok((Response::from_parts(head, body.into()), passes))
}
