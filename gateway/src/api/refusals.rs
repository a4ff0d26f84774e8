//! Failures in the API server's own words, which clients and their users know.

use http::StatusCode;
use kubeveil_proxy::Status;
use kubeveil_translate::{Resource, Verb};
use kubeveil_view::refusals::qualified;
pub(super) use kubeveil_view::refusals::{forbidden, no_such_method, no_such_object, no_such_path};

use super::caller::Caller;
use crate::kinds::Invalid;

/// What RBAC says of a request at the cluster scope.
pub(super) fn not_allowed(caller: &Caller, verb: Verb, resource: &Resource) -> Status {
    let Resource {
        group,
        plural,
        subresource,
        ..
    } = resource;
    let user = &caller.user.name;
    let verb = verb.as_str();
    let what = subresource.as_ref().map_or_else(
        || plural.clone(),
        |subresource| format!("{plural}/{subresource}"),
    );
    let why = format!(
        "User {user:?} cannot {verb} resource {what:?} in API group {group:?} at the cluster scope"
    );
    forbidden(resource, &why)
}

/// For what the host has, and no tenant of the gateway can.
pub(super) fn not_offered(verb: Verb, resource: &Resource) -> Status {
    let subresource = resource
        .subresource
        .as_ref()
        .map(|name| format!("/{name}"))
        .unwrap_or_default();
    let why = format!(
        "tenants of this gateway cannot {} {}{subresource}, \
         which would reach beyond their namespaces; \
         a virtual cluster made by kubeveil-syncer can",
        verb.as_str(),
        qualified(resource),
    );
    forbidden(resource, &why)
}

/// 422, or 400 for an object that cannot be read at all.
pub(super) fn invalid(
    resource: &Resource,
    kind: &str,
    name: &str,
    Invalid { field, why }: Invalid,
) -> Status {
    if field.is_empty() {
        return Status::bad_request(format!("cannot read the {kind}: {why}"));
    }
    let message = format!(
        "{kind}.{} {name:?} is invalid: {field}: {why}",
        resource.group
    );
    Status::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        .about(&resource.group, kind, name)
        .caused_by(&field, &why)
}

/// Whether the answer is 404 if the object that the call names does not exist. A patch may be an
/// apply, which creates.
pub(super) fn needs_the_object(verb: Verb, resource: &Resource) -> bool {
    resource.name.is_some() && matches!(verb, Verb::Get | Verb::Update | Verb::Delete)
}
