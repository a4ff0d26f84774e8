//! The API under the configuration that is in force. A request stays with the one that authenticated it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use kubeveil_proxy::{Audited, Authenticator, Call, Credentials, Permit, Response, Router, Status, User};
use kubeveil_translate::{ApiRequest, NameMap};

use super::caller::Caller;
use super::{Api, Shared};

/// Clones share their state.
#[derive(Clone)]
pub(super) struct Live(Arc<ArcSwap<Shared>>);

impl Live {
    pub(super) fn new(first: Shared) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(first)))
    }

    pub(super) fn current(&self) -> Api {
        Api(self.0.load_full())
    }

    pub(super) fn replace(&self, next: Shared) {
        self.0.swap(Arc::new(next)).superseded.cancel();
    }
}

impl Authenticator for Live {
    type Caller = (Api, Caller);

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<(Api, Caller), Status> {
        let api = self.current();
        api.former_front_proxies.refuse(credentials, api.gate.front_proxy.as_ref())?;
        let caller = api.gate.authenticate(credentials).await?;
        Ok((api, caller))
    }

    async fn impersonate(&self, (api, caller): (Api, Caller), target: User) -> Result<(Api, Caller), Status> {
        let caller = api.gate.impersonate(caller, target).await?;
        Ok((api, caller))
    }
}

impl Router<(Api, Caller)> for Live {
    fn admit(&self, (api, caller): &(Api, Caller), request: &ApiRequest) -> Result<Permit, Status> {
        api.admit(caller, request)
    }

    async fn route(&self, (api, caller): (Api, Caller), call: Call) -> Result<Response, Status> {
        api.route(caller, call).await
    }

    fn describe(&self, (_, caller): &(Api, Caller), request: &ApiRequest) -> Audited {
        let mut audited = Audited::default();
        audited.tenant = Some(caller.tenant.name.to_string());
        audited.user = Some(caller.user.name.clone());
        audited.groups.clone_from(&caller.user.groups);
        if let Some(resource) = request.resource() {
            let on_host = |name: &Option<String>| caller.tenant.names.namespace_to_host(name.as_ref()?);
            let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
            audited.host_namespace = on_host(&resource.namespace);
            audited.host_name = if is_namespace { on_host(&resource.name) } else { resource.name.clone() };
        }
        audited
    }

    fn rewrites(&self, request: &ApiRequest) -> bool {
        request.resource().is_some_and(|resource| !resource.is_opaque())
    }
}
