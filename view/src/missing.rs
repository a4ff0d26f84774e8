//! Namespaces in which the client's role is not bound: they do not exist, or only just do.
//!
//! The host answers 403 there. On a real cluster that role would come from a ClusterRoleBinding,
//! and the answer would be 404, an empty list, or a watch that waits. `helm --create-namespace`
//! depends on that.

use bytes::Bytes;
use http::StatusCode;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::refusals;
use crate::session::{BINDING_TIMEOUT, RETRY_PAUSE, Session};

pub(crate) async fn reconsider(
    session: &Session,
    call: &Call,
    mut refusal: Response,
) -> Result<Response, Status> {
    let Some(resource) = call.request.resource() else {
        return Ok(refusal);
    };
    let Some(namespace) = &resource.namespace else {
        return Ok(refusal);
    };
    let Some(host_namespace) = session.names().namespace_to_host(namespace) else {
        return Ok(refusal);
    };
    if !session.viewer.allows(&call.request) {
        return Ok(refusal);
    }

    let deadline = Instant::now() + BINDING_TIMEOUT;
    while refusal.status() == StatusCode::FORBIDDEN {
        // A pod's own 403, which may be of any size, comes from a namespace that is in order.
        let is_proxied = resource.subresource.as_deref() == Some("proxy");
        if is_proxied && session.is_active(&host_namespace).await? {
            break;
        }

        let (head, body) = refusal.into_parts();
        let body = body.bytes().await?;
        let is_from_rbac = refusals::is_from_rbac(&body);
        refusal = Response::from_parts(head, body.into());
        if !is_from_rbac {
            break;
        }
        if !session.is_active(&host_namespace).await? {
            return without_namespace(session, call, resource, namespace).await;
        }
        if Instant::now() > deadline {
            break;
        }

        // The authorizer stopped the request, so sending it again cannot write twice.
        sleep(RETRY_PAUSE).await;
        let route = session.as_client().translated(session.viewer.translator());
        refusal = route.forward(call).await?;
    }
    Ok(refusal)
}

async fn without_namespace(
    session: &Session,
    call: &Call,
    resource: &Resource,
    namespace: &str,
) -> Result<Response, Status> {
    let overseer = session
        .as_overseer()
        .translated(session.viewer.translator());
    match call.request.verb {
        // Should the namespace appear meanwhile, what this shows is still the client's to read.
        Verb::List | Verb::Watch => overseer.forward(call).await,
        // Only the list's envelope is wanted, and nothing is deleted.
        Verb::DeleteCollection => {
            let mut list = call.clone();
            list.request.verb = Verb::List;
            list.set_body(BodyFormat::Json, Bytes::new());
            let mut deleted: Value = overseer.json(&list).await?;
            deleted["items"] = json!([]);
            Ok(Body::json_response(StatusCode::OK, &deleted))
        }
        Verb::Create if resource.subresource.is_none() => {
            Err(refusals::no_such_namespace(namespace))
        }
        Verb::Patch if call.body_format() == Ok(BodyFormat::Apply) => {
            Err(refusals::no_such_namespace(namespace))
        }
        Verb::Get | Verb::Create | Verb::Update | Verb::Patch | Verb::Delete => {
            Err(refusals::no_such_object(resource))
        }
    }
}
