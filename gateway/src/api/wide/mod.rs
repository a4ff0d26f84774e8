//! Reads that span more than one namespace.
//!
//! A list reads each namespace as the caller, at one resourceVersion, so its cost follows the
//! tenant's size. A watch filters a watch of the whole host, since merging one for each namespace
//! would lose events on a reconnect. That filter is the one place where the host does not back us
//! up.

mod cursor;
mod event;
mod feed;
mod filter;
mod hub;
mod initial;
mod list;
mod page;
mod reader;
mod watch;

use bytes::Bytes;
use http::header::{Entry, WARNING};
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{JsonPatcher, Resource, Verb};

pub(super) use self::cursor::Sealer;
pub(super) use self::filter::Filter;
pub(super) use self::hub::Hub;
use super::caller::{Action, Caller};
use super::{Api, absent, refusals};

/// A call for a namespaced resource that names no namespace.
pub(super) async fn all_namespaces(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    if !Action::of(&call.request)
        .is_some_and(|action| caller.may_everywhere(&api.directory, action))
    {
        return Err(refusals::not_allowed(caller, verb, resource));
    }
    match verb {
        _ if resource.name.is_some() => Err(refusals::no_such_path()),
        Verb::List | Verb::Watch => {
            match call
                .request
                .selected("metadata.namespace")
                .filter(|name| is_label(name))
            {
                Some(namespace) => one_namespace(api, caller, call, namespace).await,
                None => {
                    filtered(
                        api,
                        caller,
                        call,
                        Filter::InNamespaces(caller.tenant.clone()),
                    )
                    .await
                }
            }
        }
        _ => Err(refusals::no_such_method()),
    }
}

/// A list or watch, of which the caller sees what `filter` shows. The caller has been authorized.
pub(super) async fn filtered(
    api: &Api,
    caller: &Caller,
    call: &Call,
    filter: Filter,
) -> Result<Response, Status> {
    let mut host_call = call.clone();
    host_call.accept_only_json()?;
    host_call.request = caller.translator.url_to_host(&call.request)?;
    filter.prepare(&mut host_call.request.query);
    match call.request.verb {
        Verb::Watch => watch::serve(api, caller, host_call, filter).await,
        _ => list::serve(api, caller, host_call, filter).await,
    }
}

async fn one_namespace(
    api: &Api,
    caller: &Caller,
    call: &Call,
    namespace: String,
) -> Result<Response, Status> {
    let mut call = call.clone();
    if let Some(resource) = call.request.resource_mut() {
        resource.namespace = Some(namespace);
    }
    let response = caller.route(&api.host).forward(&call).await?;
    match response.status() {
        http::StatusCode::FORBIDDEN => absent::reconsider(api, caller, &call, response).await,
        _ => Ok(response),
    }
}

fn is_label(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Passes the next part of a document through the patcher.
fn to_virtual(patcher: &mut JsonPatcher, part: impl Into<Bytes>) -> Result<Bytes, Status> {
    let mut slices = Vec::new();
    patcher.feed(part.into(), &mut slices).map_err(unreadable)?;
    Ok(slices.concat().into())
}

/// Passes a successful response on. Its warnings, or its failure, come out in the tenant's names.
async fn check(caller: &Caller, response: Response) -> Result<Response, Status> {
    let mapped = |text: &str| caller.translator.names().text_to_virtual(text).into_owned();
    let mut response = Status::check(response).await.map_err(|status| {
        let message = mapped(status.message());
        status.with_message(message)
    })?;
    if let Entry::Occupied(mut warnings) = response.headers_mut().entry(WARNING) {
        for warning in warnings.iter_mut() {
            *warning = mapped(&String::from_utf8_lossy(warning.as_bytes()))
                .try_into()
                .map_err(unreadable)?;
        }
    }
    Ok(response)
}

/// The cause is only logged: it could quote another tenant's object.
fn unreadable(cause: impl std::fmt::Display) -> Status {
    tracing::warn!(%cause, "cannot filter a response of the host");
    Status::bad_gateway("the API server's response cannot be filtered for this tenant")
}
