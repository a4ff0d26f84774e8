//! Failures in the API server's own words, which clients and their users know.

use http::StatusCode;
use kubeveil_proxy::Status;
use kubeveil_translate::{Resource, Verb};

use super::caller::Caller;

/// What RBAC says of a request at the cluster scope.
pub(super) fn not_allowed(caller: &Caller, verb: Verb, resource: &Resource) -> Status {
    let Resource {
        group,
        plural,
        subresource,
        ..
    } = resource;
    let (user, verb) = (&caller.user.name, verb.as_str());
    let what = subresource.as_ref().map_or_else(
        || plural.clone(),
        |subresource| format!("{plural}/{subresource}"),
    );
    forbidden(
        resource,
        &format!(
            "User {user:?} cannot {verb} resource {what:?} in API group {group:?} at the cluster scope"
        ),
    )
}

/// For what the host has, and no tenant of the gateway can.
pub(super) fn not_offered(verb: Verb, resource: &Resource) -> Status {
    let subresource = resource
        .subresource
        .as_ref()
        .map(|name| format!("/{name}"))
        .unwrap_or_default();
    let why = format!(
        "tenants of this gateway cannot {} {}{subresource}, which would reach beyond their namespaces; \
         a virtual cluster made by kubeveil-syncer can",
        verb.as_str(),
        qualified(resource),
    );
    forbidden(resource, &why)
}

pub(super) fn forbidden(resource: &Resource, why: &str) -> Status {
    let name = resource.name.as_deref().unwrap_or_default();
    let subject = if name.is_empty() {
        qualified(resource)
    } else {
        format!("{} {name:?}", qualified(resource))
    };
    Status::forbidden(format!("{subject} is forbidden: {why}")).about(
        &resource.group,
        &resource.plural,
        name,
    )
}

/// Whether the answer is 404 if the object that the call names does not exist. A patch may be an
/// apply, which creates.
pub(super) fn needs_the_object(verb: Verb, resource: &Resource) -> bool {
    resource.name.is_some() && matches!(verb, Verb::Get | Verb::Update | Verb::Delete)
}

pub(super) fn no_such_object(resource: &Resource) -> Status {
    let name = resource.name.as_deref().unwrap_or_default();
    let message = format!("{} {name:?} not found", qualified(resource));
    Status::new(StatusCode::NOT_FOUND, message).about(&resource.group, &resource.plural, name)
}

pub(super) fn no_such_namespace(name: &str) -> Status {
    Status::new(
        StatusCode::NOT_FOUND,
        format!("namespaces {name:?} not found"),
    )
    .about("", "namespaces", name)
}

pub(super) fn no_such_path() -> Status {
    Status::new(
        StatusCode::NOT_FOUND,
        "the server could not find the requested resource",
    )
    .about("", "", "")
}

pub(super) fn no_such_method() -> Status {
    let message = "the server does not allow this method on the requested resource";
    Status::new(StatusCode::METHOD_NOT_ALLOWED, message).about("", "", "")
}

fn qualified(resource: &Resource) -> String {
    if resource.group.is_empty() {
        resource.plural.clone()
    } else {
        format!("{}.{}", resource.plural, resource.group)
    }
}
