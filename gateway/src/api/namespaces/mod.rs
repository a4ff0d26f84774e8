//! Namespace objects. Tenants hold no right to change them on the host, so the gateway acts for
//! them.
//!
//! A write is first made as a dry run. That turns any encoding and any patch into the object that
//! would be stored, which is what gets checked.

mod create;
mod exported;
mod reserved;
mod update;

use http::header::ACCEPT;
use http::{HeaderMap, Method, StatusCode};
use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{Resource, Verb};
use serde_json::Value;

use super::caller::{Action, Caller};
use super::wide::{self, Filter};
use super::{Api, refusals};
use crate::tenant::DEFAULT_NAMESPACES;

const COLLECTION: &str = "/api/v1/namespaces";

pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    let action = Action::of(&call.request).ok_or_else(refusals::no_such_path)?;
    let may = |action| caller.may_in_cluster(&api.directory, action);
    let (is_offered, is_allowed) = (api.catalog.offers(action)?, may(action));
    match (verb, resource.name.as_deref()) {
        (Verb::DeleteCollection, _)
        | (Verb::Create, Some(_))
        | (Verb::Update | Verb::Patch, None) => Err(refusals::no_such_method()),
        _ if !is_offered => Err(refusals::not_offered(verb, resource)),
        (Verb::Get, _) if is_allowed => for_tenant(api, caller).forward(call).await,
        // A RoleBinding in a namespace can allow reading that namespace.
        (Verb::Get, _) => caller.route(&api.host).forward(call).await,
        (Verb::List | Verb::Watch, _) if is_allowed => {
            wide::filtered(api, caller, call, Filter::Namespaces(caller.tenant.clone())).await
        }
        _ if !is_allowed => Err(refusals::not_allowed(caller, verb, resource)),
        (Verb::Delete, Some(name)) if DEFAULT_NAMESPACES.contains(&name) => Err(
            refusals::forbidden(resource, "this namespace may not be deleted"),
        ),
        (Verb::Delete, _) => for_tenant(api, caller).forward(call).await,
        (_, Some(name)) => {
            update::update(
                api,
                caller,
                call,
                name,
                may(Action {
                    verb: "create",
                    ..action
                }),
            )
            .await
        }
        (_, None) => create::create(api, caller, call).await,
    }
}

/// Whether the namespace exists and is not being deleted, by the host's own word.
pub(super) async fn is_active(api: &Api, caller: &Caller, name: &str) -> Result<bool, Status> {
    Ok(read(api, caller, name)
        .await?
        .is_some_and(|namespace| namespace["metadata"]["deletionTimestamp"].is_null()))
}

/// With the gateway's rights. Every name gets the tenant's prefix, so no other namespace can be
/// reached.
fn for_tenant<'a>(api: &'a Api, caller: &'a Caller) -> Route<'a> {
    api.as_gateway().translated(&caller.translator)
}

async fn read(api: &Api, caller: &Caller, name: &str) -> Result<Option<Value>, Status> {
    let mut call = Call::new(Method::GET, COLLECTION)?;
    if let Some(resource) = call.request.resource_mut() {
        resource.name = Some(name.to_owned());
    }
    call.request.verb = Verb::Get;
    match for_tenant(api, caller).json(&call).await {
        Err(status) if status.code() == StatusCode::NOT_FOUND => Ok(None),
        found => found.map(Some),
    }
}

/// The object that the call would store, and the headers with the host's warnings about it.
async fn dry_run(api: &Api, caller: &Caller, call: &Call) -> Result<(Value, HeaderMap), Status> {
    let mut trial = call.clone();
    trial.request.query.set("dryRun", "All");
    // Without `Accept`, the answer is the whole object and never a Table.
    trial.headers.remove(ACCEPT);
    let checked = Status::check(for_tenant(api, caller).forward(&trial).await?).await;
    let (head, body) = checked
        .map_err(|status| create::with_true_length_limit(caller, status))?
        .into_parts();
    Ok((body.json().await?, head.headers))
}
