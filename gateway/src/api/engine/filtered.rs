//! The *filtered* way: the tenant reads its share of the host's objects, and writes none.

use std::sync::Arc;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Resource, Verb};
use kubeveil_view::{Form, Share};
use serde_json::{Value, json};

use super::authorized::{Authorized, get_of, unless_missing};
use crate::api::refusals;
use crate::kinds::{COMPONENT_STATUSES, ShareOf, why_not_writable};

/// A get, list or watch.
pub(super) async fn serve(
    authorized: Arc<Authorized>,
    call: &Call,
    share_of: ShareOf,
) -> Result<Response, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let Some(share) = share_of(&authorized.context()).await? else {
        return authorized.for_tenant().forward(call).await;
    };
    match call.request.verb {
        Verb::Get => {
            let object = get(&authorized, call, resource, &share).await?;
            Ok(Body::json_response(StatusCode::OK, &object))
        }
        verb if resource.is("", COMPONENT_STATUSES) => no_component_statuses(verb),
        _ => authorized.read(call, share).await,
    }
}

/// Any other call. Tools delete what may not exist and expect a 404, which is given to a `reader`
/// who could find that out by a get.
pub(super) async fn refuse(
    reader: Option<Arc<Authorized>>,
    call: &Call,
    resource: &Resource,
    share_of: ShareOf,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    if let Some(reader) = reader
        && let Some(name) = &resource.name
        && resource.subresource.is_none()
        && refusals::needs_the_object(verb, resource)
    {
        let share = share_of(&reader.context()).await?;
        let share = share.unwrap_or_else(|| Share::new(|_| true));
        if unless_missing(get(&reader, &get_of(call, name), resource, &share).await)?.is_none() {
            return Err(refusals::no_such_object(resource));
        }
    }
    Err(match why_not_writable(&resource.group, &resource.plural) {
        Some(why) => refusals::forbidden(resource, why),
        None => refusals::not_offered(verb, resource),
    })
}

/// An object or its Table. One that is hidden is like one that does not exist.
async fn get(
    reader: &Authorized,
    call: &Call,
    resource: &Resource,
    share: &Share,
) -> Result<Value, Status> {
    let missing = || refusals::no_such_object(resource);
    if !resource
        .name
        .as_ref()
        .is_some_and(|name| share.contains(name))
    {
        return Err(missing());
    }
    let mut answer: Value = reader.as_gateway().json(call).await?;
    let is_shown = if answer.text("kind") == "Table" {
        answer
            .items_mut("rows")
            .iter_mut()
            .all(|row| share.convert(row, Form::Row))
    } else {
        share.convert(&mut answer, Form::Object)
    };
    is_shown.then_some(answer).ok_or_else(missing)
}

fn no_component_statuses(verb: Verb) -> Result<Response, Status> {
    if verb == Verb::Watch {
        return Err(refusals::no_such_method());
    }
    let list =
        json!({"kind": "ComponentStatusList", "apiVersion": "v1", "metadata": {}, "items": []});
    Ok(Body::json_response(StatusCode::OK, &list))
}
