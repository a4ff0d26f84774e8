//! A `PUT` or a `PATCH`, tied to the version of the object that was checked.

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Collection, not_found};
use crate::api::engine::authorized::is_dry_run;
use crate::api::engine::parsing::parse_body;
use crate::api::engine::patch;
use crate::kinds::{MAX_PARSED_BYTES, PrefixedWrite};

/// How often a write starts over because someone else changed the object meanwhile.
const ATTEMPTS: usize = 10;
const MODIFIED: &str = "the object has been modified; please apply your changes to the latest \
                        version and try again";

impl Collection {
    pub(super) async fn update(
        &self,
        call: &Call,
        name: &str,
        may_create: bool,
    ) -> Result<Response, Status> {
        let mut stored = self.read(call, name).await?;
        let is_creation = may_create
            && stored.is_none()
            && call.request.verb == Verb::Patch
            && call.body_format()? == BodyFormat::Apply;
        if is_creation {
            if let Some(trial) = self.create_for_apply(call).await? {
                return Ok(trial);
            }
            stored = self.read(call, name).await?;
        }

        for _ in 0..ATTEMPTS {
            let before = stored.ok_or_else(|| not_found(call, name))?;
            let mut result = self.checked_write(call, &before).await;
            let code = result.as_ref().map_or_else(Status::code, Response::status);
            // Only a refusal is certain to have written nothing.
            if matches!(
                code,
                StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY
            ) {
                stored = self.read(call, name).await?;
                if stored.as_ref().map(Json::resource_version) != Some(before.resource_version()) {
                    continue;
                }
            }
            if let Ok(response) = &mut result
                && is_creation
                && code == StatusCode::OK
            {
                *response.status_mut() = StatusCode::CREATED;
            }
            return result;
        }
        Err(Status::new(
            StatusCode::CONFLICT,
            format!("{name:?} keeps changing; try again"),
        ))
    }

    /// Makes the object with our own fields alone, so that the apply that follows owns just the
    /// client's. For a dry run it makes nothing, and returns the answer.
    async fn create_for_apply(&self, call: &Call) -> Result<Option<Response>, Status> {
        let (mut wanted, _) = self.dry_run(call).await?;
        let bare = self.check_new(call, &mut wanted).await?;
        if is_dry_run(call) {
            let trial = Body::json_response(StatusCode::CREATED, &wanted);
            return self
                .conclude(call, trial, (&Value::Null, &wanted))
                .await
                .map(Some);
        }
        match Status::check(self.store(&bare, wanted.name()).await?).await {
            Err(status) if status.code() != StatusCode::CONFLICT => Err(status),
            // After a conflict someone else was first, and the apply goes on top of theirs.
            _ => Ok(None),
        }
    }

    /// A patch could do something else to another version, so the write names the one that was
    /// checked.
    async fn checked_write(&self, call: &Call, before: &Value) -> Result<Response, Status> {
        let mut call = call.clone();
        if call.request.verb == Verb::Patch && !self.replace_operations(&mut call, before)? {
            self.tie_patch(&mut call, before)?;
        }
        let (mut after, _) = self.dry_run(&call).await?;
        if call.request.verb == Verb::Update {
            if after.resource_version() != before.resource_version() {
                return Err(Status::new(StatusCode::CONFLICT, MODIFIED));
            }
            self.kind.to_host(&self.context, &mut after, before);
            call.set_json(&after)?;
        }
        self.kind.validate(
            &self.context,
            PrefixedWrite::Change {
                before,
                after: &after,
            },
        )?;
        self.prepare_to_show(&mut call, &after)?;
        let response = self.send(&call).await?;
        self.conclude(&call, response, (before, &after)).await
    }

    /// The operations of a JSON patch name keys as the tenant sees them. So where some are inert,
    /// they are carried out here, and the call becomes a `PUT`. Returns whether it has.
    fn replace_operations(&self, call: &mut Call, before: &Value) -> Result<bool, Status> {
        let format = call.body_format()?;
        if format != BodyFormat::JsonPatch {
            return Ok(false);
        }
        let mut shown = before.clone();
        let had_inert_keys = self.kind.to_virtual(&mut shown);
        let patched = parse_body(format, call.body(), |_| None)
            .and_then(|operations| patch::apply(format, &shown, &operations, MAX_PARSED_BYTES));
        let after = match patched {
            Ok(after)
                if after["metadata"].is_object()
                    && ObjectMeta::deserialize(&after["metadata"]).is_ok() =>
            {
                after
            }
            Err(refusal) if had_inert_keys => return Err(refusal),
            // The host says best what is wrong with it.
            _ => return Ok(false),
        };

        let mut stored = after.clone();
        self.kind.to_host(&self.context, &mut stored, before);
        if !had_inert_keys && !self.kind.to_virtual(&mut stored) {
            return Ok(false);
        }
        call.request.verb = Verb::Update;
        call.set_json(&after)?;
        Ok(true)
    }

    fn tie_patch(&self, call: &mut Call, before: &Value) -> Result<(), Status> {
        let (format, json) = call.body_format()?.without_yaml(call.body().clone())?;
        let mut patch = serde_json::from_slice(&json)
            .map_err(|cause| Status::bad_request(format!("invalid JSON: {cause}")))?;
        self.kind
            .patch_to_host(&self.context, format, &mut patch, before);

        let version = before.resource_version();
        match &mut patch {
            Value::Array(operations) if format == BodyFormat::JsonPatch => {
                let path = "/metadata/resourceVersion";
                operations.insert(0, json!({"op": "test", "path": path, "value": version}));
            }
            Value::Object(members) => {
                let metadata = members
                    .entry("metadata")
                    .or_insert(json!({}))
                    .as_object_mut();
                let metadata = metadata
                    .ok_or_else(|| Status::bad_request("a patch's metadata must be an object"))?;
                let given = metadata.insert("resourceVersion".into(), version.into());
                let given = given.as_ref().and_then(Value::as_str).unwrap_or_default();
                if !given.is_empty() && given != version {
                    return Err(Status::new(StatusCode::CONFLICT, MODIFIED));
                }
            }
            _ => {
                return Err(Status::bad_request(
                    "the patch does not have the shape that its type calls for",
                ));
            }
        }
        call.set_body(format, patch.to_string().into());
        Ok(())
    }
}
