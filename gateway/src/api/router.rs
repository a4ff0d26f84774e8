//! Decides who answers a call. Whatever is not listed here is refused.

use std::time::SystemTime;

use kubeveil_proxy::{Call, Permit, Response, Router, Status};
use kubeveil_translate::{ApiRequest, Resource, Target, Verb};

use super::caller::{Action, Caller};
use super::catalog::Class;
use super::{Api, absent, cluster, discovery, namespaces, refusals, reviews, wide};
use crate::directory::{Directory, TenantEntry};

impl Router<Caller> for Api {
    fn admit(&self, caller: &Caller, request: &ApiRequest) -> Result<Permit, Status> {
        let permit = self.throttles.admit(&self.directory, caller.tenant.name.as_str(), request)?;
        if request.verb != Verb::Watch && !request.resource().is_some_and(Resource::is_opaque) {
            return Ok(permit);
        }
        Ok(permit.until(loses_its_right(self.directory.clone(), caller.clone(), request.clone())))
    }

    // All but the first arm are boxed, so that the common call does not carry room for the rare ones.
    async fn route(&self, caller: Caller, call: Call) -> Result<Response, Status> {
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
            (Some(_), Some(_)) => Err(refusals::no_such_path()),
            (None, _) => match Box::pin(discovery::host_serves(self, resource)).await? {
                true => Err(refusals::not_offered(call.request.verb, resource)),
                false => Err(refusals::no_such_path()),
            },
        }
    }
}

/// Completes when a stream must end: its credential has expired or been revoked, its tenant is gone, or
/// the tenant-wide role that it may be relying on has been taken away. The client then asks again.
async fn loses_its_right(directory: Directory, caller: Caller, request: ApiRequest) {
    let rights = |tenant: &TenantEntry| {
        let everywhere =
            Action::of(&request).is_some_and(|action| caller.would_everywhere(tenant, &directory, action));
        (everywhere, caller.grants_in(tenant).next().is_some())
    };
    let withdrawn = async {
        let mut changes = directory.changes();
        let at_first = rights(&caller.tenant);
        // A tenant that was fetched from the host a moment ago may not be in the directory yet.
        let mut is_known = false;
        loop {
            match directory.any_tenant(caller.tenant.name.as_str()) {
                Some(tenant) => {
                    let (everywhere, anywhere) = rights(&tenant);
                    let has_lost = (at_first.0 && !everywhere) || (at_first.1 && !anywhere);
                    if has_lost || tenant.uid != caller.tenant.uid || caller.check_proof(&tenant).is_err() {
                        return;
                    }
                    is_known = true;
                }
                None if is_known => return,
                None => {}
            }
            if changes.changed().await.is_err() {
                return;
            }
        }
    };
    match caller.proof().map(|proof| proof.expires_at.duration_since(SystemTime::now()).unwrap_or_default()) {
        Some(until_expiry) => _ = tokio::time::timeout(until_expiry, withdrawn).await,
        None => withdrawn.await,
    }
}
