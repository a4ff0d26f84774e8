//! Namespace objects. Tenants hold no right to change them on the host, so the gateway acts for
//! them.

mod defused;
mod exported;
mod reserved;
mod selection;

use futures_util::future::BoxFuture;
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use kubeveil_translate::{ApiRequest, BodyFormat};
use kubeveil_view::Share;
use serde_json::{Value, json};

use self::defused::{Extent, defuse};
use self::reserved::forbidden;
use super::contract::{Context, Kind, Prefixed, PrefixedWrite, Serving};
use super::disguise::text_to_virtual;
use crate::directory::TenantEntry;
use crate::model::inert::reveal_keys;
use crate::model::markers::ASKED_LEVEL_LABEL;
use crate::model::tenant::DEFAULT_NAMESPACES;

pub(super) const KINDS: &[Kind] = &[Kind::new("", "namespaces", Serving::Prefixed(&Namespaces))];

struct Namespaces;

impl Prefixed for Namespaces {
    fn share(&self, context: &Context) -> Share {
        Share::namespaces(&context.translator)
    }

    fn select(&self, context: &Context, request: &mut ApiRequest) -> Share {
        selection::share_for(context, request)
    }

    fn to_virtual(&self, object: &mut Value) -> bool {
        reveal_keys(object)
    }

    fn warnings(&self, before: &Value, after: &Value) -> Vec<String> {
        defused::warnings(before, after)
    }

    fn settle<'a>(
        &self,
        context: &'a Context,
        before: &'a Value,
        after: &'a Value,
    ) -> BoxFuture<'a, Result<bool, Status>> {
        Box::pin(async move {
            if before.label(ASKED_LEVEL_LABEL) == after.label(ASKED_LEVEL_LABEL) {
                return Ok(false);
            }
            let name = host_name(context, after.name());
            context
                .provisioner
                .enforce_level(&context.tenant, &name)
                .await?;
            Ok(true)
        })
    }

    fn own_fields(&self, context: &Context, name: &str) -> Value {
        let markers = context.tenant.markers();
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace"});
        namespace.set("metadata", json!({"name": name, "labels": markers.labels}));
        namespace.set("metadata.annotations", json!(markers.annotations));
        namespace
    }

    fn to_host(&self, context: &Context, object: &mut Value, base: &Value) {
        exported::disown(&context.tenant.name, object);
        defuse(context, Extent::Whole, object, base);
        reserved::fill_in(context, base, object);
        // The client's copy names the keys as it wrote them, and would disown the inert ones.
        if reveal_keys(&mut base.clone()) {
            object.set(
                "metadata.managedFields",
                base.at("metadata.managedFields").clone(),
            );
        }
    }

    fn patch_to_host(
        &self,
        context: &Context,
        format: BodyFormat,
        patch: &mut Value,
        stored: &Value,
    ) {
        if format == BodyFormat::Apply || exported::is_from_manifest(patch, stored) {
            exported::disown(&context.tenant.name, patch);
        }
        let extent = if format == BodyFormat::Apply {
            Extent::Apply
        } else {
            Extent::Merge
        };
        defuse(context, extent, patch, stored);
    }

    fn validate(&self, context: &Context, write: PrefixedWrite<'_>) -> Result<(), Status> {
        match write {
            PrefixedWrite::Create(name) => validate_new(&context.tenant, name),
            PrefixedWrite::Change { before, after } => {
                reserved::check_unchanged(context, before, after)
            }
            PrefixedWrite::Delete(name) if DEFAULT_NAMESPACES.contains(&name) => {
                Err(forbidden(name, "this namespace may not be deleted"))
            }
            PrefixedWrite::Delete(_) => Ok(()),
        }
    }

    fn explain(&self, _context: &Context, refusal: Status) -> Status {
        let message = text_to_virtual(refusal.message());
        if message == refusal.message() {
            refusal
        } else {
            refusal.with_message(message)
        }
    }

    fn announce<'a>(
        &self,
        context: &'a Context,
        name: &'a str,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            let tenant = &context.tenant;
            if tenant.names.is_long(name)
                && !context.provisioner.list_long_name(tenant, name).await?
            {
                return Err(forbidden(
                    name,
                    "exceeded quota: the tenant has used too many long names in a short time; try again later",
                ));
            }
            Ok(())
        })
    }

    fn reserve(&self, context: &Context, name: &str) -> Result<Box<dyn Send>, Status> {
        match context
            .provisioner
            .reserve(&context.tenant, &host_name(context, name))
        {
            Ok(reservation) => Ok(Box::new(reservation)),
            Err(limit) => Err(forbidden(name, &limit.to_string())),
        }
    }

    fn derive<'a>(&self, context: &'a Context, name: &'a str) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            Ok(context
                .provisioner
                .prepare(&context.tenant, &host_name(context, name))
                .await?)
        })
    }
}

fn host_name(context: &Context, name: &str) -> String {
    context.tenant.names.host_namespace(name)
}

fn validate_new(tenant: &TenantEntry, name: &str) -> Result<(), Status> {
    // The host sees the name after the prefix, where a dash is fine.
    if name.starts_with('-') {
        return Err(invalid_name(
            name,
            "must start with an alphanumeric character",
        ));
    }
    if tenant.is_terminating() {
        return Err(forbidden(name, "the tenant is being deleted"));
    }
    if tenant.is_full() {
        return Err(forbidden(
            name,
            "the tenant has more objects than spec.objectLimit allows; delete some",
        ));
    }
    Ok(())
}

fn invalid_name(name: &str, why: &str) -> Status {
    let cause = format!("Invalid value: {name:?}: {why}");
    let message = format!("Namespace {name:?} is invalid: metadata.name: {cause}");
    Status::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        .about("", "Namespace", name)
        .caused_by("metadata.name", &cause)
}
