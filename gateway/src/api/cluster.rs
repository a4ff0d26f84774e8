//! The cluster-scoped resources that tenants may read.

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
        return Err(refusals::not_offered(verb, resource));
    }
    if !caller.may_in_cluster(&api.directory, action) {
        return Err(refusals::not_allowed(caller, verb, resource));
    }
    let filter = match shown {
        Shown::All => return api.as_gateway().translated(&caller.translator).forward(call).await,
        Shown::SharedDefinitions => Filter::Named(api.catalog.shared_definitions.clone()),
    };
    if verb != Verb::Get {
        return wide::filtered(api, caller, call, filter).await;
    }
    // An object that is hidden gives the same answer as one that does not exist.
    let mut probe = call.clone();
    probe.headers.clear();
    let object = Status::check(api.as_gateway().forward(&probe).await?).await?.into_body().bytes().await?;
    if !filter.shows_object(&object)? {
        return Err(refusals::no_such_object(resource));
    }
    api.as_gateway().translated(&caller.translator).forward(call).await
}
