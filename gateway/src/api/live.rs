//! The API under the configuration that is in force. A request stays with the one that
//! authenticated it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use kubeveil_proxy::{
    Audited, Authenticator, Call, Credentials, Permit, Response, Router, Status, User,
};
use kubeveil_translate::{ApiRequest, NameMap};

use super::caller::Caller;
use super::{Api, Shared, kubeconfigs};
use crate::admission::Hook;

/// The host's users share one tenant's limits, under a name that no tenant can have.
const HOST_USERS: &str = "--";

/// Clones share their state.
#[derive(Clone)]
pub(super) struct Live(Arc<ArcSwap<Shared>>);

pub(super) enum Visitor {
    Member(Caller),
    /// The host's API server.
    Webhook(Hook),
    /// Someone who asks for a tenant's kubeconfig.
    HostUser(Box<User>),
}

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
    type Caller = (Api, Visitor);

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<(Api, Visitor), Status> {
        let api = self.current();
        let visitor = if let Some(hook) = api.webhooks.paths.recognise(credentials.request()) {
            Visitor::Webhook(hook)
        } else if kubeconfigs::is_asked_for(credentials.request()) {
            Visitor::HostUser(
                Box::pin(kubeconfigs::authenticate(&api, credentials))
                    .await?
                    .into(),
            )
        } else {
            api.former_front_proxies
                .refuse(credentials, api.gate.front_proxy.as_ref())?;
            Visitor::Member(api.gate.authenticate(credentials).await?)
        };
        Ok((api, visitor))
    }

    async fn impersonate(
        &self,
        (api, visitor): (Api, Visitor),
        target: User,
    ) -> Result<(Api, Visitor), Status> {
        let Visitor::Member(caller) = visitor else {
            return Err(Status::forbidden(
                "impersonation is not supported on this path",
            ));
        };
        let caller = api.gate.impersonate(caller, target).await?;
        Ok((api, Visitor::Member(caller)))
    }
}

impl Router<(Api, Visitor)> for Live {
    fn admit(
        &self,
        (api, visitor): &(Api, Visitor),
        request: &ApiRequest,
    ) -> Result<Permit, Status> {
        match visitor {
            Visitor::Member(caller) => api.admit(caller, request),
            Visitor::Webhook(_) => Ok(Permit::default()),
            Visitor::HostUser(_) => api.throttles.admit(&api.directory, HOST_USERS, request),
        }
    }

    async fn route(&self, (api, visitor): (Api, Visitor), call: Call) -> Result<Response, Status> {
        match visitor {
            Visitor::Member(caller) => api.route(caller, call).await,
            Visitor::Webhook(hook) => Box::pin(api.webhooks.review(&hook, &call)).await,
            Visitor::HostUser(user) => Box::pin(kubeconfigs::serve(&api, &user, &call)).await,
        }
    }

    fn describe(&self, (_, visitor): &(Api, Visitor), request: &ApiRequest) -> Audited {
        let mut audited = Audited::default();
        let user = match visitor {
            Visitor::Member(caller) => &caller.user,
            Visitor::HostUser(user) => user,
            Visitor::Webhook(_) => return audited,
        };
        audited.user = Some(user.name.clone());
        audited.groups.clone_from(&user.groups);
        let Visitor::Member(caller) = visitor else {
            return audited;
        };
        audited.tenant = Some(caller.tenant.name.to_string());
        if let Some(resource) = request.resource() {
            let on_host =
                |name: &Option<String>| caller.tenant.names.namespace_to_host(name.as_ref()?);
            let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
            audited.host_namespace = on_host(&resource.namespace);
            audited.host_name = if is_namespace {
                on_host(&resource.name)
            } else {
                resource.name.clone()
            };
        }
        audited
    }

    fn rewrites(&self, request: &ApiRequest) -> bool {
        request
            .resource()
            .is_some_and(|resource| !resource.is_opaque())
    }
}
