//! The AdmissionReview that an API server sends to a webhook, and the answer to it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
pub use kube::core::admission::Operation;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kubeveil_controller::Untyped;
use kubeveil_proxy::{Body, Response, Status};
use serde_json::{Value, json};

/// A write that an API server asks about. Its objects are [`Untyped`]: they keep the fields of newer
/// versions, and lack `managedFields` and whatever is nested too deep to parse.
#[derive(Debug)]
pub struct Review(AdmissionRequest<Untyped>);

/// What a webhook says of a write that it lets pass.
#[derive(Debug, Default)]
pub struct Admitted {
    /// The operations of a JSON patch.
    pub patch: Vec<Value>,
    /// What the client is told.
    pub warnings: Vec<String>,
}

impl Review {
    /// Reads the body of a call to a webhook.
    pub fn parse(body: &[u8]) -> Result<Self, Status> {
        let invalid =
            |cause: String| Status::bad_request(format!("not an AdmissionReview: {cause}"));
        let review: AdmissionReview<Untyped> =
            serde_json::from_slice(body).map_err(|cause| invalid(cause.to_string()))?;
        let request = TryInto::<AdmissionRequest<Untyped>>::try_into(review);
        request
            .map(Self)
            .map_err(|cause| invalid(cause.to_string()))
    }

    /// What is being done.
    pub fn operation(&self) -> Operation {
        self.0.operation.clone()
    }

    /// The plural of the resource.
    pub fn resource(&self) -> &str {
        &self.0.resource.resource
    }

    /// The subresource, or an empty string.
    pub fn subresource(&self) -> &str {
        self.0.sub_resource.as_deref().unwrap_or_default()
    }

    /// The namespace, or an empty string.
    pub fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or_default()
    }

    /// Whether nothing will be stored.
    pub fn is_dry_run(&self) -> bool {
        self.0.dry_run
    }

    /// The object as it would be stored. Null for a deletion.
    pub fn object(&self) -> &Value {
        self.0
            .object
            .as_ref()
            .map_or(&Value::Null, |new| &new.object)
    }

    /// The object as it is stored now. Null for a creation.
    pub fn old_object(&self) -> &Value {
        self.0
            .old_object
            .as_ref()
            .map_or(&Value::Null, |old| &old.object)
    }

    /// The response that gives the API server this verdict.
    pub fn answer(&self, verdict: Result<Admitted, Status>) -> Response {
        let mut response = AdmissionResponse::from(&self.0);
        let mut patch = Vec::new();
        match verdict {
            Ok(admitted) => {
                response.warnings = Some(admitted.warnings).filter(|all| !all.is_empty());
                patch = admitted.patch;
            }
            Err(refusal) => {
                response = response.deny(refusal.message());
                response.result.code = refusal.code().as_u16();
                if refusal.code() == StatusCode::FORBIDDEN {
                    response.result.reason = "Forbidden".into();
                }
            }
        }

        let mut review = json!(response.into_review());
        if !patch.is_empty() {
            // kube would write the patch as an array of numbers, which is three times as long.
            review["response"]["patch"] = STANDARD.encode(Value::from(patch).to_string()).into();
            review["response"]["patchType"] = "JSONPatch".into();
        }
        Body::json_response(StatusCode::OK, &review)
    }
}

/// The operation of a JSON patch that puts `value` at `pointer`, whether or not one is there.
pub fn put(pointer: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": pointer, "value": value.into()})
}
