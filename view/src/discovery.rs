//! What the host's discovery says of one resource.

use http::{Method, StatusCode};
use kubeveil_proxy::{Call, Route, Status};
use kubeveil_translate::{Resource, Target};
use serde_json::Value;

/// The resource's entry in the host's `APIResourceList`, or `None` if the host does not serve it.
pub async fn discover(route: Route<'_>, resource: &Resource) -> Result<Option<Value>, Status> {
    let Resource {
        group,
        version,
        plural,
        ..
    } = resource;
    // The two become part of a path, which they must not be able to lead elsewhere.
    let mut parts = group.split('.').chain([&**version]);
    if !parts.all(|part| part.is_empty() || fits_in_a_path(part)) {
        return Ok(None);
    }

    let mut call = Call::new(Method::GET, "/")?;
    call.request.target = Target::Other(if group.is_empty() {
        format!("/api/{version}")
    } else {
        format!("/apis/{group}/{version}")
    });
    let list: Value = match route.json(&call).await {
        Err(status) if status.code() == StatusCode::NOT_FOUND => return Ok(None),
        answer => answer?,
    };
    let mut resources = list["resources"].as_array().into_iter().flatten();
    Ok(resources.find(|listed| listed["name"] == **plural).cloned())
}

pub(crate) fn fits_in_a_path(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
