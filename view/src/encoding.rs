//! JSON or protobuf. The client says which it prefers, and the host's answer decides, since custom
//! resources have no protobuf.

use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use kubeveil_proxy::{Body, Call, Response, Status};

use crate::error::unreadable;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const PROTOBUF_WATCH: &str = "application/vnd.kubernetes.protobuf;stream=watch";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Encoding {
    #[default]
    Json,
    Protobuf,
}

impl Encoding {
    pub(crate) fn of_response(headers: &HeaderMap) -> Self {
        Self::named_by(headers.get(CONTENT_TYPE))
    }

    /// The first choice of a call to the host.
    pub(crate) fn asked_by(call: &Call) -> Self {
        Self::named_by(call.headers.get(ACCEPT))
    }

    /// Fails unless the host has answered in this encoding, as it did before.
    pub(crate) fn expect_of(self, headers: &HeaderMap) -> Result<(), Status> {
        if Self::of_response(headers) == self {
            return Ok(());
        }
        Err(unreadable("the host has changed its encoding"))
    }

    pub(crate) fn list_response(self, body: Body) -> Response {
        self.response(body, PROTOBUF)
    }

    pub(crate) fn watch_response(self, body: Body) -> Response {
        self.response(body, PROTOBUF_WATCH)
    }

    fn response(self, body: Body, protobuf_type: &'static str) -> Response {
        let mut response = body.into_json_response();
        if self == Self::Protobuf {
            let media_type = HeaderValue::from_static(protobuf_type);
            response.headers_mut().insert(CONTENT_TYPE, media_type);
        }
        response
    }

    fn named_by(header: Option<&HeaderValue>) -> Self {
        if header.is_some_and(|value| value.as_bytes().starts_with(PROTOBUF.as_bytes())) {
            Self::Protobuf
        } else {
            Self::Json
        }
    }
}

/// Has a call that accepts only JSON ask for its first choice in protobuf before that.
pub(crate) fn ask_for_protobuf(call: &mut Call) -> Result<(), Status> {
    let accept = call.headers.get(ACCEPT);
    let in_json = accept.and_then(|value| value.to_str().ok()).unwrap_or(JSON);
    let first = in_json.split(',').next().unwrap_or(JSON);
    let both = format!("{},{in_json}", first.replacen(JSON, PROTOBUF, 1));
    call.headers
        .insert(ACCEPT, both.try_into().map_err(unreadable)?);
    Ok(())
}
