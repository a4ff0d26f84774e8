//! Decides who is calling, and who answers. Whatever is not listed here is refused.

use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use kubeveil_program::LogQueue;
use kubeveil_proxy::{Audited, Authenticator, Call, Credentials, Permit, Response, Status, User};
use kubeveil_translate::{ApiRequest, NameMap, Resource, Target, Verb};
use tokio_util::sync::CancellationToken;

use super::adoptions::ExposedWatch;
use super::anonymous::{self, Anonymous};
use super::authenticate::TenantAuthenticator;
use super::caller::Caller;
use super::engine::Engine;
use super::services::Services;
use super::standard::{self, Need};
use super::throttles::Throttles;
use super::{discovery, expiry, kubeconfigs, oidc, waking};
use crate::model::config::{Config, FormerFrontProxies};

/// The host's users share one tenant's limits, under a name that no tenant can have.
const HOST_USERS: &str = "--";
/// So do those who offer no credential, under another.
const ANONYMOUS: &str = "---";

/// The API under one version of the configuration.
pub(crate) struct TenantApi {
    services: Arc<Services>,
    authenticator: TenantAuthenticator,
    former_front_proxies: FormerFrontProxies,
    throttles: Arc<Throttles>,
    engine: Engine,
    anonymous: Anonymous,
    /// Cancelled when another version takes this one's place.
    superseded: CancellationToken,
}

pub(crate) enum Visitor {
    Member(Caller),
    /// Someone who asks for a tenant's kubeconfig.
    HostUser(Box<User>),
    /// Someone who asks for the version or the health, and offers no credential.
    Anonymous,
}

impl TenantApi {
    /// `last` is the version that this one will replace.
    pub(crate) fn new(services: &Arc<Services>, config: &Config, last: Option<&Self>) -> Self {
        // A new verifier knows no keys, and would keep everyone out while a provider is down.
        let verifier = last
            .map(|last| last.authenticator.oidc.clone())
            .filter(|kept| kept.is_for(&config.oidc));
        let authenticator = TenantAuthenticator {
            directory: services.directory.clone(),
            oidc: verifier.unwrap_or_else(|| Arc::new(oidc::Verifier::new(&config.oidc))),
            front_proxy: config.front_proxy.clone(),
            tokens: services.tokens.clone(),
            host: services.upstream.clone(),
        };
        let former_front_proxies = last.map_or_else(FormerFrontProxies::default, |last| {
            last.former_front_proxies.after(
                last.authenticator.front_proxy.as_ref(),
                config.front_proxy.as_ref(),
            )
        });

        let throttles = Throttles::new(
            services.directory.clone(),
            config.limits.rates(services.tenant_qps),
            config.limits.unshared_watches(),
            services.memory.clone(),
        );
        // With the same limits, what is open keeps counting against them.
        let kept = last
            .map(|last| last.throttles.clone())
            .filter(|kept| kept.has_limits_of(&throttles));
        let throttles = kept.unwrap_or_else(|| Arc::new(throttles));

        Self {
            services: services.clone(),
            authenticator,
            former_front_proxies,
            engine: Engine::new(services.clone(), throttles.clone()),
            throttles,
            anonymous: Anonymous::default(),
            superseded: CancellationToken::new(),
        }
    }

    /// Ends the watches that began under this version.
    pub(crate) fn supersede(&self) {
        self.superseded.cancel();
    }

    pub(crate) async fn authenticate(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Visitor, Status> {
        if anonymous::is_asked_for(credentials) {
            return Ok(Visitor::Anonymous);
        }
        if kubeconfigs::is_asked_for(credentials.request()) {
            let user = Box::pin(kubeconfigs::authenticate(&self.services, credentials)).await?;
            return Ok(Visitor::HostUser(user.into()));
        }
        self.former_front_proxies
            .refuse(credentials, self.authenticator.front_proxy.as_ref())?;
        self.authenticator
            .authenticate(credentials)
            .await
            .map(Visitor::Member)
    }

    /// `None` for a visitor who cannot impersonate at all.
    pub(crate) async fn impersonate(
        &self,
        visitor: Visitor,
        target: User,
    ) -> Result<Option<Visitor>, Status> {
        let Visitor::Member(caller) = visitor else {
            return Ok(None);
        };
        let caller = self.authenticator.impersonate(caller, target).await?;
        Ok(Some(Visitor::Member(caller)))
    }

    pub(crate) fn admit(&self, visitor: &Visitor, request: &ApiRequest) -> Result<Permit, Status> {
        let caller = match visitor {
            Visitor::Member(caller) => caller,
            Visitor::HostUser(_) => return self.throttles.admit(HOST_USERS, request),
            Visitor::Anonymous => return self.throttles.admit(ANONYMOUS, request),
        };
        if self.services.is_audited && LogQueue::is_stalled() {
            return Err(
                Status::unavailable("the gateway cannot write its audit log").retry_after(1),
            );
        }
        let permit = self.throttles.admit(caller.tenant.name.as_str(), request)?;
        let is_watch = request.verb == Verb::Watch;
        if !is_watch && !request.resource().is_some_and(Resource::is_opaque) {
            return Ok(permit);
        }

        let expiry = expiry::of_stream(self.services.clone(), caller.clone(), request.clone());
        if is_watch {
            // A watch's client resumes under the new configuration and misses nothing. A terminal
            // could not, so tunnels stay open.
            let superseded = self.superseded.clone();
            return Ok(permit.until(superseded.run_until_cancelled_owned(expiry).map(drop)));
        }
        let session = waking::open_session(caller);
        Ok(permit.until(expiry.map(move |()| drop(session))))
    }

    // The rare calls are boxed, so that the common one does not carry room for them.
    pub(crate) async fn route(
        &self,
        visitor: &Visitor,
        call: &mut Call,
    ) -> Result<Response, Status> {
        if let Visitor::Member(caller) = visitor
            && waking::note_use(caller, &call.request)
        {
            Box::pin(waking::wake(&self.services, caller)).await?;
        }
        match (visitor, &call.request.target) {
            (Visitor::Member(caller), Target::Resource(_)) if call.request.verb == Verb::Watch => {
                Box::pin(self.watch(caller, call)).await
            }
            (Visitor::Member(caller), Target::Resource(_)) => self.serve(caller, call).await,
            (Visitor::Anonymous, _) => {
                Box::pin(self.anonymous.serve(&self.services.client, call)).await
            }
            (Visitor::Member(caller), Target::Other(path)) => {
                Box::pin(discovery::serve(&self.services, caller, call, path)).await
            }
            (Visitor::HostUser(user), _) => {
                Box::pin(kubeconfigs::serve(&self.services, user, call)).await
            }
        }
    }

    async fn serve(&self, caller: &Caller, call: &mut Call) -> Result<Response, Status> {
        match Need::of(call) {
            None => self.engine.serve(caller, call).await,
            Some(need) => {
                Box::pin(standard::serve(
                    &self.services,
                    &self.engine,
                    caller,
                    call,
                    need,
                ))
                .await
            }
        }
    }

    async fn watch(&self, caller: &Caller, call: &mut Call) -> Result<Response, Status> {
        let exposed = ExposedWatch::of(&self.services.directory, caller, &call.request);
        if let Some(watch) = &exposed
            && let Some(gone) = watch.refuse_if_old(&self.services, &call.request).await?
        {
            return Ok(gone);
        }
        let response = self.serve(caller, call).await?;
        Ok(match exposed {
            Some(watch) => watch.follow(response),
            None => response,
        })
    }
}

impl Visitor {
    /// What the audit log says of this visitor's request.
    pub(crate) fn describe(&self, request: &ApiRequest) -> Audited {
        let user = match self {
            Self::Member(caller) => &caller.user,
            Self::HostUser(user) => user,
            Self::Anonymous => return Audited::default(),
        };
        let mut audited = Audited::default();
        audited.user = Some(user.name.clone());
        audited.groups.clone_from(&user.groups);

        let Self::Member(caller) = self else {
            return audited;
        };
        audited.tenant = Some(caller.tenant.name.to_string());
        if let Some(resource) = request.resource() {
            let on_host =
                |name: &Option<String>| caller.tenant.names.namespace_to_host(name.as_ref()?);
            audited.host_namespace = on_host(&resource.namespace);
            audited.host_name = if resource.is("", "namespaces") {
                on_host(&resource.name)
            } else {
                resource.name.clone()
            };
        }
        audited
    }
}
