//! The one listener, which serves tenants' calls and the host's calls to our webhooks.

use std::sync::Arc;

use anyhow::Result;
use arc_swap::ArcSwap;
use kubeveil_proxy::{
    Audited, Authenticator, Call, Credentials, Ops, Permit, Proxy, Response, Router, Status, User,
};
use kubeveil_translate::ApiRequest;
use tokio::net::TcpListener;

use super::config::ConfigSource;
use crate::admission::Webhooks;
use crate::api::{Services, TenantApi, Visitor};
use crate::guards::Hook;
use crate::kinds;
use crate::pki::ListenerTls;

pub(super) struct Listener {
    pub(super) socket: TcpListener,
    pub(super) tls: ListenerTls,
    pub(super) ops: Ops,
    pub(super) config: ConfigSource,
    pub(super) services: Arc<Services>,
    pub(super) webhooks: Webhooks,
}

/// Sorts calls to the two entrances. Clones share their state.
#[derive(Clone)]
struct Entrances {
    /// Under the configuration that is in force.
    api: Arc<ArcSwap<TenantApi>>,
    webhooks: Arc<Webhooks>,
}

enum Entrance {
    /// A request stays with the configuration that authenticated it.
    Api(Arc<TenantApi>, Visitor),
    Webhook(Hook),
}

impl Listener {
    /// Serves until `shutdown` completes and the open requests have drained.
    pub(super) async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self {
            socket,
            tls,
            ops,
            config,
            services,
            webhooks,
        } = self;
        let first = config.current();
        let server_tls = tls.clone().admitting(first.front_proxy_cas())?;
        let entrances = Entrances {
            api: Arc::new(ArcSwap::from_pointee(TenantApi::new(
                &services, &first, None,
            ))),
            webhooks: Arc::new(webhooks),
        };
        let proxy = Proxy::new(entrances.clone(), entrances.clone())
            .with_limits(first.limits.for_connections())
            .with_ops(ops)
            .with_audit_log(services.is_audited);

        let reloads = config.follow(|config| {
            // These two can fail, and so come before anything else has changed.
            let schema = kinds::shared_schema(config)?;
            tls.clone().admitting(config.front_proxy_cas())?;

            // The schema first, so that a watch which is ended resumes under the new one.
            services.directory.set_shared_schema(&schema);
            let next = TenantApi::new(&services, config, Some(&entrances.api.load()));
            entrances.api.swap(Arc::new(next)).supersede();
            proxy.set_limits(config.limits.for_connections());
            Ok(())
        });
        tokio::select! {
            () = proxy.clone().serve(socket, server_tls, shutdown) => Ok(()),
            never = reloads => match never {},
        }
    }
}

impl Authenticator for Entrances {
    type Caller = Entrance;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Entrance, Status> {
        if let Some(hook) = self.webhooks.paths.recognise(credentials.request()) {
            return Ok(Entrance::Webhook(hook));
        }
        let api = self.api.load_full();
        let visitor = api.authenticate(credentials).await?;
        Ok(Entrance::Api(api, visitor))
    }

    async fn impersonate(&self, entrance: Entrance, target: User) -> Result<Entrance, Status> {
        if let Entrance::Api(api, visitor) = entrance
            && let Some(visitor) = api.impersonate(visitor, target).await?
        {
            return Ok(Entrance::Api(api, visitor));
        }
        Err(Status::forbidden(
            "impersonation is not supported on this path",
        ))
    }
}

impl Router<Entrance> for Entrances {
    fn admit(&self, entrance: &Entrance, request: &ApiRequest) -> Result<Permit, Status> {
        match entrance {
            Entrance::Api(api, visitor) => api.admit(visitor, request),
            Entrance::Webhook(_) => Ok(Permit::default()),
        }
    }

    async fn route(&self, entrance: Entrance, mut call: Call) -> Result<Response, Status> {
        match &entrance {
            Entrance::Api(api, visitor) => api.route(visitor, &mut call).await,
            Entrance::Webhook(hook) => Box::pin(self.webhooks.review(hook, &call)).await,
        }
    }

    fn is_anonymous(&self, entrance: &Entrance) -> bool {
        matches!(entrance, Entrance::Api(_, Visitor::Anonymous))
    }

    fn refused_body(&self, entrance: &Entrance, refusal: &Status) {
        if let Entrance::Webhook(hook) = entrance
            && refusal.code() == http::StatusCode::PAYLOAD_TOO_LARGE
        {
            self.webhooks.note_oversized(hook);
        }
    }

    fn describe(&self, entrance: &Entrance, request: &ApiRequest) -> Audited {
        match entrance {
            Entrance::Api(_, visitor) => visitor.describe(request),
            Entrance::Webhook(_) => Audited::default(),
        }
    }

    fn rewrites(&self, request: &ApiRequest) -> bool {
        request
            .resource()
            .is_some_and(|resource| !resource.is_opaque())
    }
}
