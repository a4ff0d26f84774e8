//! Decides who answers a call. Whatever is not listed here is refused.

use futures_util::FutureExt;
use kubeveil_controller::LogQueue;
use kubeveil_proxy::{Call, Charge, Permit, Response, Status};
use kubeveil_translate::{ApiRequest, Resource, Target, Verb};

use super::caller::Caller;
use super::catalog::Class;
use super::{Api, absent, cluster, discovery, expiry, namespaces, refusals, reviews, roles, wide};

/// Room for the most annotations that the host takes, and for the largest role with its managed
/// fields.
const MAX_PARSED_BYTES: usize = 512 << 10;
/// As it was given, as it was stored, and as it will be.
const PARSED_COPIES: usize = 3;
const VALUE_BYTES: usize = 200;

impl Api {
    pub(super) fn admit(&self, caller: &Caller, request: &ApiRequest) -> Result<Permit, Status> {
        if self.is_audited && LogQueue::is_stalled() {
            return Err(
                Status::unavailable("the gateway cannot write its audit log").retry_after(1),
            );
        }
        let permit = self
            .throttles
            .admit(&self.directory, caller.tenant.name.as_str(), request)?;
        if request.verb != Verb::Watch && !request.resource().is_some_and(Resource::is_opaque) {
            return Ok(permit);
        }
        let expiry = expiry::of_stream(self.clone(), caller.clone(), request.clone());
        Ok(match request.verb {
            // Its client resumes under the new configuration and misses nothing, which a terminal
            // could not.
            Verb::Watch => permit.until(
                self.superseded
                    .clone()
                    .run_until_cancelled_owned(expiry)
                    .map(drop),
            ),
            _ => permit.until(expiry),
        })
    }

    // All but the first arm are boxed, so that the common call does not carry room for the rare
    // ones.
    pub(super) async fn route(&self, caller: Caller, mut call: Call) -> Result<Response, Status> {
        let _parsed = match call.request.resource() {
            Some(resource) if resource.namespace.is_none() && !call.body().is_empty() => {
                Box::pin(self.room_to_parse(&mut call)).await?
            }
            _ => None,
        };
        let resource = match &call.request.target {
            Target::Resource(resource) => resource,
            Target::Other(path) => {
                return Box::pin(discovery::serve(self, &caller, &call, path)).await;
            }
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

    /// The gateway parses the bodies of the kinds that it serves itself, which takes many times
    /// their size.
    async fn room_to_parse(&self, call: &mut Call) -> Result<Option<Charge>, Status> {
        let Some(resource) = call.request.resource() else {
            return Ok(None);
        };
        let class = self.catalog.class(&resource.group, &resource.plural)?;
        if !matches!(
            class,
            Some(Class::Namespaces | Class::Review(_) | Class::Roles(_))
        ) {
            return Ok(None);
        }
        call.convert_yaml().await?;
        if call.body().len() > MAX_PARSED_BYTES {
            let message = format!("Request entity too large: limit is {MAX_PARSED_BYTES}");
            return Err(Status::new(http::StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        // A map costs far more than its text, and a long string does not.
        let values = call
            .body()
            .iter()
            .filter(|byte| matches!(byte, b'{' | b','))
            .count();
        call.budget()
            .charge(PARSED_COPIES * (call.body().len() + values * VALUE_BYTES))
            .map(Some)
    }
}
