//! Namespaces in which the caller's tenant-wide role is not bound: they do not exist, or only just
//! do.
//!
//! The host answers 403 there. A real cluster, where that role would be a ClusterRoleBinding,
//! answers 404, an empty list, or with a watch that waits, and `helm --create-namespace` depends on
//! that.

use std::time::Duration;

use http::StatusCode;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use tokio::time::{Instant, sleep};

use super::caller::{Action, Caller};
use super::{Api, namespaces, refusals};

/// How long bindings may take to appear in a new namespace, or after a change to `spec.access`.
const BINDING_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Takes the host's 403 to a call within one namespace, and gives the answer that the caller is
/// due.
pub(super) async fn reconsider(
    api: &Api,
    caller: &Caller,
    call: &Call,
    mut refusal: Response,
) -> Result<Response, Status> {
    let (Some(resource), Some(action)) = (call.request.resource(), Action::of(&call.request))
    else {
        return Ok(refusal);
    };
    // An upgrade is authorized as `create`, whatever its method.
    let is_due = caller.may_everywhere(&api.directory, action)
        && (!resource.is_opaque()
            || action.subresource == Some("log")
            || caller.may_everywhere(
                &api.directory,
                Action {
                    verb: "create",
                    ..action
                },
            ));
    let Some(namespace) = resource.namespace.as_deref().filter(|_| is_due) else {
        return Ok(refusal);
    };
    let deadline = Instant::now() + BINDING_TIMEOUT;
    loop {
        // A pod's own 403, which may be of any size, comes from a namespace that is in order.
        if action.subresource == Some("proxy")
            && namespaces::is_active(api, caller, namespace).await?
        {
            return Ok(refusal);
        }
        let (head, body) = refusal.into_parts();
        let body = body.bytes().await?;
        let is_from_rbac = is_from_rbac(&body);
        refusal = Response::from_parts(head, body.into());
        if !is_from_rbac {
            return Ok(refusal);
        }
        if !namespaces::is_active(api, caller, namespace).await? {
            return without_namespace(api, caller, call, resource, namespace).await;
        }
        if Instant::now() > deadline {
            return Ok(refusal);
        }
        // The authorizer stopped the request, so sending it again cannot write twice.
        sleep(RETRY_PAUSE).await;
        refusal = caller.route(&api.host).forward(call).await?;
        if refusal.status() != StatusCode::FORBIDDEN {
            return Ok(refusal);
        }
    }
}

/// Admission refuses with 403 too. These words are found in either encoding, and no name is among
/// them.
fn is_from_rbac(status: &[u8]) -> bool {
    let text = String::from_utf8_lossy(status);
    ["is forbidden: User ", " cannot ", " in API group "]
        .iter()
        .all(|words| text.contains(words))
}

async fn without_namespace(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
    namespace: &str,
) -> Result<Response, Status> {
    let is_apply = call.request.verb == Verb::Patch && call.body_format() == Ok(BodyFormat::Apply);
    match call.request.verb {
        // Should the namespace appear meanwhile, what this shows is still the caller's to read.
        Verb::List | Verb::Watch => {
            api.as_gateway()
                .translated(&caller.translator)
                .forward(call)
                .await
        }
        Verb::DeleteCollection => {
            let mut list = call.clone();
            list.request.verb = Verb::List;
            list.set_body(BodyFormat::Json, bytes::Bytes::new());
            let mut deleted: serde_json::Value = api
                .as_gateway()
                .translated(&caller.translator)
                .json(&list)
                .await?;
            deleted["items"] = serde_json::json!([]);
            Ok(Body::json_response(StatusCode::OK, &deleted))
        }
        Verb::Create if resource.subresource.is_none() => {
            Err(refusals::no_such_namespace(namespace))
        }
        _ if is_apply => Err(refusals::no_such_namespace(namespace)),
        _ => Err(refusals::no_such_object(resource)),
    }
}
