//! The *filtered* way: the tenant reads its share of the host's objects, and writes none.

use std::sync::Arc;

use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{Resource, Verb};
use kubeveil_view::Share;

use super::authorized::{Authorized, get_of, unless_missing};
use crate::api::refusals;
use crate::kinds::Context;

type ShareOf = fn(&Context) -> Option<Share>;

/// A get, list or watch.
pub(super) async fn serve(
    authorized: Arc<Authorized>,
    call: &Call,
    share_of: ShareOf,
) -> Result<Response, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    match (share_of(&authorized.context()), &resource.name) {
        (Some(share), _) if call.request.verb != Verb::Get => authorized.read(call, share).await,
        // One that is hidden is like one that does not exist.
        (Some(share), Some(name)) if !share.contains(name) => {
            Err(refusals::no_such_object(resource))
        }
        _ => authorized.for_tenant().forward(call).await,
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
        && refusals::needs_the_object(verb, resource)
    {
        let is_hidden = share_of(&reader.context()).is_some_and(|share| !share.contains(name));
        if is_hidden || !exists(&reader, call, name).await? {
            return Err(refusals::no_such_object(resource));
        }
    }
    Err(refusals::not_offered(verb, resource))
}

async fn exists(reader: &Authorized, call: &Call, name: &str) -> Result<bool, Status> {
    let response = reader.as_gateway().forward(&get_of(call, name)).await?;
    Ok(unless_missing(Status::check(response).await)?.is_some())
}
