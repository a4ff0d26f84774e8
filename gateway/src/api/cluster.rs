//! The cluster-scoped resources that tenants may read.

use http::{Method, StatusCode};
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{Resource, Verb};

use super::caller::{Action, Caller};
use super::catalog::Shown;
use super::wide::{self, Filter};
use super::{Api, refusals};

pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
    shown: Shown,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    let action = Action::of(&call.request).ok_or_else(refusals::no_such_path)?;
    if !api.catalog.offers(action)? {
        let is_absent =
            refusals::needs_the_object(verb, resource) && !is_shown(api, call, shown).await?;
        let may_know = caller.may_in_cluster(
            &api.directory,
            Action {
                verb: "get",
                subresource: None,
                ..action
            },
        );
        return Err(match is_absent && may_know {
            true => refusals::no_such_object(resource),
            false => refusals::not_offered(verb, resource),
        });
    }
    if !caller.may_in_cluster(&api.directory, action) {
        return Err(refusals::not_allowed(caller, verb, resource));
    }
    let filter = match shown {
        Shown::All => {
            return api
                .as_gateway()
                .translated(&caller.translator)
                .forward(call)
                .await;
        }
        Shown::SharedDefinitions => Filter::Named(api.catalog.shared_definitions.clone()),
    };
    if verb != Verb::Get {
        return wide::filtered(api, caller, call, filter).await;
    }
    if !is_shown(api, call, shown).await? {
        return Err(refusals::no_such_object(resource));
    }
    api.as_gateway()
        .translated(&caller.translator)
        .forward(call)
        .await
}

/// Whether the object that `call` names exists for tenants. One that is hidden is like one that
/// does not exist.
async fn is_shown(api: &Api, call: &Call, shown: Shown) -> Result<bool, Status> {
    let mut probe = Call::new(Method::GET, "/")?;
    probe.request.verb = Verb::Get;
    probe.request.target = call.request.target.clone();
    if let Some(resource) = probe.request.resource_mut() {
        resource.subresource = None;
    }
    let object = match Status::check(api.as_gateway().forward(&probe).await?).await {
        Err(status) if status.code() == StatusCode::NOT_FOUND => return Ok(false),
        found => found?.into_body().bytes().await?,
    };
    match shown {
        Shown::All => Ok(true),
        Shown::SharedDefinitions => {
            Filter::Named(api.catalog.shared_definitions.clone()).shows_object(&object)
        }
    }
}
