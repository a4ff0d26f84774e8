//! A new object, which is never without the gateway's own fields.

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{BodyFormat, Verb};
use kubeveil_view::copy_warnings;
use serde_json::Value;

use super::{Collection, not_found};
use crate::api::engine::authorized::{get_of, is_dry_run};
use crate::kinds::PrefixedWrite;
use crate::model::host_names::FIELD_MANAGER;

impl Collection {
    pub(super) async fn create(&self, call: &Call) -> Result<Response, Status> {
        let (mut wanted, trial_headers) = self.dry_run(call).await?;
        self.check_new(call, &mut wanted).await?;
        // The dry run has made these up.
        for field in ["uid", "creationTimestamp", "managedFields"] {
            wanted["metadata"].remove(field);
        }

        let mut call = call.clone();
        call.set_json(&wanted)?;
        self.prepare_to_show(&mut call, &wanted)?;
        let mut response = self.store(&call, wanted.name()).await?;
        if response.status() == StatusCode::CREATED && !is_dry_run(&call) {
            response = self.claim_own_fields(&call, wanted.name()).await?;
        }
        copy_warnings(&trial_headers, &mut response);
        self.conclude(&call, response, (&Value::Null, &wanted))
            .await
    }

    /// Checks an object that does not exist yet, and adds our own fields to it. Returns a call that
    /// would create it with those alone.
    pub(super) async fn check_new(&self, call: &Call, wanted: &mut Value) -> Result<Call, Status> {
        let Self { context, kind, .. } = self;
        kind.validate(context, PrefixedWrite::Create(wanted.name()))?;
        self.require_own(call, wanted.name())?;

        let mut bare = as_own_write(call, Verb::Create, wanted.name());
        if let Some(resource) = bare.request.resource_mut() {
            resource.name = None;
        }
        bare.set_json(&kind.own_fields(context, wanted.name()))?;
        // It has whatever the host's own webhooks add to every object, which is not the tenant's
        // doing.
        let (base, _) = self.dry_run(&bare).await?;

        kind.to_host(context, wanted, &base);
        kind.validate(
            context,
            PrefixedWrite::Change {
                before: &base,
                after: wanted,
            },
        )?;
        Ok(bare)
    }

    /// Sends the call that creates an object, and returns once the tenant can use it.
    pub(super) async fn store(&self, call: &Call, name: &str) -> Result<Response, Status> {
        let _reservation = self.kind.reserve(&self.context, name)?;
        if !is_dry_run(call) {
            self.kind.announce(&self.context, name).await?;
        }
        let response = self.send(call).await?;
        if response.status() == StatusCode::CREATED && !is_dry_run(call) {
            self.kind.derive(&self.context, name).await?;
        }
        Ok(response)
    }

    /// Our fields were stored under the client's field manager, whose next apply would prune them.
    async fn claim_own_fields(&self, create: &Call, name: &str) -> Result<Response, Status> {
        let stored = self
            .read(create, name)
            .await?
            .ok_or_else(|| not_found(create, name))?;
        let mut manifest = self.kind.own_fields(&self.context, name);
        // With a UID, an apply cannot make anew an object that has gone meanwhile.
        manifest.set("metadata.uid", stored.uid());

        let mut apply = as_own_write(create, Verb::Patch, name);
        apply.request.query.set("force", "true");
        // The client gets this answer, so it must be in the form that the client asked for.
        apply.headers = create.headers.clone();
        apply.set_body(BodyFormat::Apply, manifest.to_string().into());
        let mut response = Status::check(self.send(&apply).await?).await?;
        *response.status_mut() = StatusCode::CREATED;
        Ok(response)
    }
}

/// A write in the same collection as `call`, under the gateway's field manager and with no body
/// yet.
fn as_own_write(call: &Call, verb: Verb, name: &str) -> Call {
    let mut write = get_of(call, name);
    write.request.verb = verb;
    write.request.query.set("fieldManager", FIELD_MANAGER);
    write
}
