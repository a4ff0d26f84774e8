//! Decides who answers a call. Whatever is not listed here is refused.

use futures_util::FutureExt;
use kubeveil_proxy::{Call, Permit, Response, Status};
use kubeveil_translate::{ApiRequest, Resource, Target, Verb};

use super::caller::Caller;
use super::catalog::Class;
use super::{Api, absent, cluster, discovery, expiry, namespaces, refusals, reviews, roles, wide};

impl Api {
    pub(super) fn admit(&self, caller: &Caller, request: &ApiRequest) -> Result<Permit, Status> {
        let permit = self.throttles.admit(&self.directory, caller.tenant.name.as_str(), request)?;
        if request.verb != Verb::Watch && !request.resource().is_some_and(Resource::is_opaque) {
            return Ok(permit);
        }
        let expiry = expiry::of_stream(self.clone(), caller.clone(), request.clone());
        Ok(match request.verb {
            // Its client resumes under the new configuration and misses nothing, which a terminal could not.
            Verb::Watch => permit.until(self.superseded.clone().run_until_cancelled_owned(expiry).map(drop)),
            _ => permit.until(expiry),
        })
    }

    // All but the first arm are boxed, so that the common call does not carry room for the rare ones.
    pub(super) async fn route(&self, caller: Caller, call: Call) -> Result<Response, Status> {
        let resource = match &call.request.target {
            Target::Resource(resource) => resource,
            Target::Other(path) => return Box::pin(discovery::serve(self, &caller, &call, path)).await,
        };
        let class = self.catalog.class(&resource.group, &resource.plural)?;
        match (class, &resource.namespace) {
            (Some(Class::Namespaced), Some(_)) => {
                let response = caller.route(&self.host).forward(&call).await?;
                if response.status() != http::StatusCode::FORBIDDEN {
                    return Ok(response);
                }
                Box::pin(absent::reconsider(self, &caller, &call, response)).await
            }
            (Some(Class::Namespaced), None) => {
                Box::pin(wide::all_namespaces(self, &caller, &call, resource)).await
            }
            (Some(Class::Namespaces), None) => {
                Box::pin(namespaces::serve(self, &caller, &call, resource)).await
            }
            (Some(Class::Readable(shown)), None) => {
                Box::pin(cluster::serve(self, &caller, &call, resource, shown)).await
            }
            (Some(Class::Review(review)), None) => {
                Box::pin(reviews::serve(self, &caller, &call, resource, review)).await
            }
            (Some(Class::Roles(kind)), None) => {
                Box::pin(roles::serve(self, &caller, &call, resource, kind)).await
            }
            (Some(Class::Refused), None) => Err(refusals::not_offered(call.request.verb, resource)),
            (Some(_), Some(_)) => Err(refusals::no_such_path()),
            (None, _) => match Box::pin(discovery::host_serves(self, resource)).await? {
                true => Err(refusals::not_offered(call.request.verb, resource)),
                false => Err(refusals::no_such_path()),
            },
        }
    }
}
