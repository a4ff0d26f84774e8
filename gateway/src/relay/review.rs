//! One AdmissionReview, in the tenant's names.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::{Patch, PatchOperation};
use kubeveil_controller::Json;
use serde::Serialize;
use serde_json::Value;

use super::{Failure, MAX_ANSWER_BYTES, Relay, Waiter};
use crate::directory::TenantEntry;
use crate::model::admission::OwnWebhook;

/// So that our answer, which says what went wrong, comes before the host gives up.
const MARGIN: Duration = Duration::from_millis(200);
/// The longest that one of a controller's workers waits.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(5);

// A copy can double an object, and a move can double its depth.
const MAX_OPERATIONS: usize = 10_000;
const MAX_COPIES_AND_MOVES: usize = 8;
const MAX_POINTER_TOKENS: usize = 64;

/// What a webhook has said.
pub(crate) struct Verdict {
    /// Its `status`, if it has denied the request.
    pub(crate) denial: Option<Value>,
    pub(crate) warnings: Vec<String>,
    patch: Option<Patch>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a, R> {
    api_version: String,
    kind: &'static str,
    request: &'a R,
}

impl Relay {
    /// `uid` is that of the request.
    pub(crate) async fn review(
        &self,
        tenant: &TenantEntry,
        webhook: &OwnWebhook,
        (uid, request): (&str, &impl Serialize),
        waiter: Waiter,
    ) -> Result<Verdict, Failure> {
        let target = webhook
            .target
            .as_ref()
            .ok_or_else(|| Failure::of("its clientConfig names nothing that can be called"))?;
        let mut patience = Duration::from_secs(webhook.timeout_seconds()).saturating_sub(MARGIN);
        if waiter == Waiter::Controller {
            patience = patience.min(CONTROLLER_PATIENCE);
        }
        let review = Review {
            api_version: format!("admission.k8s.io/{}", webhook.review_version()),
            kind: "AdmissionReview",
            request,
        };
        let body = serde_json::to_vec(&review).map_err(Failure::of)?;
        let answer = self
            .call(tenant, target, body.into(), waiter, patience)
            .await?;

        let response = serde_json::from_slice::<Value>(&answer)
            .map_err(Failure::of)?
            .remove("response");
        let response =
            response.filter(|response| response["uid"] == uid || webhook.review_version() != "v1");
        let mut response = response
            .ok_or_else(|| Failure::of("its answer has no response with the request's uid"))?;
        let patch = STANDARD
            .decode(response.text("patch"))
            .map_err(Failure::of)?;
        Ok(Verdict {
            denial: (response["allowed"] != true)
                .then(|| response.remove("status").unwrap_or_default()),
            warnings: response
                .items("warnings")
                .iter()
                .filter_map(|text| Some(text.as_str()?.into()))
                .collect(),
            patch: (!patch.is_empty())
                .then(|| serde_json::from_slice(&patch))
                .transpose()
                .map_err(Failure::of)?
                .flatten(),
        })
    }
}

impl Verdict {
    pub(crate) fn has_patch(&self) -> bool {
        self.denial.is_none() && self.patch.as_ref().is_some_and(|patch| !patch.is_empty())
    }

    /// The object as the webhook wants it.
    pub(crate) fn apply(&self, mut object: Value) -> Result<Value, Failure> {
        let operations = self.patch.as_deref().unwrap_or_default();
        let is_relocation = |one: &&PatchOperation| {
            matches!(one, PatchOperation::Copy(_) | PatchOperation::Move(_))
        };
        let too_large = || Failure::of("its patch, or what that makes, is too large");
        if operations.len() > MAX_OPERATIONS
            || operations.iter().filter(is_relocation).count() > MAX_COPIES_AND_MOVES
            || operations
                .iter()
                .any(|one| one.path().count() > MAX_POINTER_TOKENS)
        {
            return Err(too_large());
        }
        for operation in operations {
            json_patch::patch_unsafe(&mut object, std::slice::from_ref(operation))
                .map_err(|cause| Failure(format!("its patch does not apply: {cause}")))?;
            if is_relocation(&operation) && object.to_string().len() > MAX_ANSWER_BYTES {
                return Err(too_large());
            }
        }
        Ok(object)
    }
}
