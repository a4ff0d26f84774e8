//! Failures in the API server's own words, which clients and their users know.

use http::StatusCode;
use kubeveil_proxy::Status;
use kubeveil_translate::Resource;

/// 403, for what `resource` names.
pub fn forbidden(resource: &Resource, why: &str) -> Status {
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

/// 404, for the object that `resource` names.
pub fn no_such_object(resource: &Resource) -> Status {
    let name = resource.name.as_deref().unwrap_or_default();
    let message = format!("{} {name:?} not found", qualified(resource));
    Status::new(StatusCode::NOT_FOUND, message).about(&resource.group, &resource.plural, name)
}

/// 404, for a namespace.
pub fn no_such_namespace(name: &str) -> Status {
    Status::new(
        StatusCode::NOT_FOUND,
        format!("namespaces {name:?} not found"),
    )
    .about("", "namespaces", name)
}

/// 404, for a URL that leads to no resource.
pub fn no_such_path() -> Status {
    Status::new(
        StatusCode::NOT_FOUND,
        "the server could not find the requested resource",
    )
    .about("", "", "")
}

/// 405.
pub fn no_such_method() -> Status {
    let message = "the server does not allow this method on the requested resource";
    Status::new(StatusCode::METHOD_NOT_ALLOWED, message).about("", "", "")
}

/// A resource as messages name it, such as `deployments.apps`.
pub fn qualified(resource: &Resource) -> String {
    if resource.group.is_empty() {
        resource.plural.clone()
    } else {
        format!("{}.{}", resource.plural, resource.group)
    }
}

/// Whether the body of a 403 is the authorizer's, so that the request has done nothing.
///
/// Admission refuses with 403 too. These words are found in either encoding, and no name is among
/// them.
pub fn is_from_rbac(status: &[u8]) -> bool {
    let text = String::from_utf8_lossy(status);
    ["is forbidden: User ", " cannot ", " in API group "]
        .iter()
        .all(|words| text.contains(words))
}
