//! Responses, and how a [`Status`] or a JSON value becomes one.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};

use crate::{Body, Status};

/// A response on its way to a client.
pub type Response = http::Response<Body>;

impl Body {
    /// A response whose body is `value`, as JSON.
    pub fn json_response(code: StatusCode, value: &impl serde::Serialize) -> Response {
        let (code, body) = match serde_json::to_vec(value) {
            Ok(mut json) => {
                json.push(b'\n');
                (code, json)
            }
            Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string().into()),
        };
        let mut response = Self::from(Bytes::from(body)).into_json_response();
        *response.status_mut() = code;
        response
    }

    /// A 200 response with this body, which is JSON.
    pub fn into_json_response(self) -> Response {
        let mut response = Response::new(self);
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

impl Status {
    /// Passes a successful response on, and reads any other one as a failure.
    pub async fn check(response: Response) -> Result<Response, Self> {
        if response.status().is_success() {
            return Ok(response);
        }

        let (head, body) = response.into_parts();
        let status = Self::from_upstream(head.status, &body.bytes().await?);
        let retry_after = head.headers.get(RETRY_AFTER);
        match retry_after.and_then(|seconds| seconds.to_str().ok()?.parse().ok()) {
            Some(seconds) => Err(status.retry_after(seconds)),
            None => Err(status),
        }
    }

    /// The response that reports this failure.
    pub fn into_response(self) -> Response {
        let mut response = Body::json_response(self.code(), &self);
        if let Some(seconds) = self.retry_after_seconds() {
            response
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from(seconds));
        }
        response
    }
}
