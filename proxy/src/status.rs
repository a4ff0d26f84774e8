//! The one way in which a request fails.

use std::fmt;

use http::StatusCode;
use kubeveil_translate::Error as TranslateError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A failure, as Kubernetes reports one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status(Box<Fields>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    kind: String,
    api_version: String,
    // What an upstream put here may be a continue token, which is not for the client to see.
    #[serde(skip_deserializing)]
    metadata: serde_json::Map<String, Value>,
    status: String,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    code: u16,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u32>,
}

impl Status {
    /// A failure with the reason that Kubernetes gives for this code.
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self(Box::new(Fields {
            kind: "Status".into(),
            api_version: "v1".into(),
            status: "Failure".into(),
            message: message.into(),
            reason: reason(code).into(),
            code: code.as_u16(),
            ..Fields::default()
        }))
    }

    /// 400.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// 401.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    /// 403.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// 502: the upstream's answer cannot be used.
    pub fn bad_gateway(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, message)
    }

    /// 503.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// Says which object the failure is about. An empty part is left out.
    #[must_use]
    pub fn about(mut self, group: &str, plural: &str, name: &str) -> Self {
        let details = self.0.details.get_or_insert_default();
        details.group = group.into();
        details.kind = plural.into();
        details.name = name.into();
        self
    }

    /// The same failure in other words.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Replaces the reason, where a code has several: 409 is also `AlreadyExists`.
    #[must_use]
    pub fn with_reason(mut self, reason: &str) -> Self {
        self.0.reason = reason.into();
        self
    }

    /// Names a field that is at fault. kubectl shows these, and not the message, for a 422.
    #[must_use]
    pub fn caused_by(mut self, field: &str, message: &str) -> Self {
        let cause =
            serde_json::json!({"reason": "FieldValueInvalid", "message": message, "field": field});
        self.0.details.get_or_insert_default().causes.push(cause);
        self
    }

    /// Asks the client to try again. client-go does, even with a write: use it only for what was
    /// not forwarded.
    #[must_use]
    pub fn retry_after(mut self, seconds: u32) -> Self {
        self.0.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        self
    }

    /// The HTTP status code.
    pub fn code(&self) -> StatusCode {
        StatusCode::from_u16(self.0.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The failure that an upstream's answer reports: the Status in its body, or else its text.
    pub(crate) fn from_upstream(code: StatusCode, body: &[u8]) -> Self {
        match serde_json::from_slice::<Self>(body) {
            Ok(status) if status.0.code == code.as_u16() => status,
            _ => Self::new(code, String::from_utf8_lossy(body).trim()),
        }
    }

    pub(crate) fn retry_after_seconds(&self) -> Option<u32> {
        self.0.details.as_ref()?.retry_after_seconds
    }

    /// One of a few reasons, fit for a metric's label, whatever an upstream gave as its own.
    pub(crate) fn bounded_reason(&self) -> &'static str {
        match self.code() {
            StatusCode::BAD_GATEWAY => "BadGateway",
            code => reason(code),
        }
    }

    /// For an error in a response, where the upstream is at fault and not the client.
    pub(crate) fn untranslatable(error: TranslateError) -> Self {
        Self::bad_gateway(format!(
            "cannot translate the API server's response: {error}"
        ))
    }
}

fn reason(code: StatusCode) -> &'static str {
    match code.as_u16() {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        406 => "NotAcceptable",
        408 | 504 => "Timeout",
        409 => "Conflict",
        410 => "Expired",
        413 => "RequestEntityTooLarge",
        415 => "UnsupportedMediaType",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    }
}

/// For an error in a request.
impl From<TranslateError> for Status {
    fn from(error: TranslateError) -> Self {
        let code = match error {
            TranslateError::Method(_) => StatusCode::METHOD_NOT_ALLOWED,
            TranslateError::Outside(_) => StatusCode::FORBIDDEN,
            TranslateError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(code, error.to_string())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.0.message, self.0.code)
    }
}

impl std::error::Error for Status {}
