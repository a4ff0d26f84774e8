//! The API that tenants see: who is calling, and what becomes of each call.

mod absent;
mod authenticate;
mod caller;
mod catalog;
mod cluster;
mod discovery;
mod expiry;
mod kubeconfigs;
mod live;
mod namespaces;
mod refusals;
mod reviews;
mod roles;
mod router;
mod throttles;
mod wide;

use std::sync::Arc;

use anyhow::Result;
use http::header::{HeaderMap, WARNING};
use kubeveil_proxy::{Identity, MemoryPool, Ops, Proxy, Route, Status, TokenReviews, Upstream};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::authenticate::Gate;
use self::catalog::Catalog;
use self::live::Live;
use self::throttles::Throttles;
use self::wide::{Hub, Sealer};
use crate::admission::Webhooks;
use crate::config::{Config, FormerFrontProxies, Source};
use crate::directory::Directory;
use crate::oidc;
use crate::pki::{ListenerTls, Published, SealKey};
use crate::provision::Provisioner;

static GATEWAY: Identity = Identity::own();

/// All that serving needs.
pub(crate) struct Parts {
    pub(crate) listener: TcpListener,
    pub(crate) tls: ListenerTls,
    pub(crate) ops: Ops,
    pub(crate) kube_config: kube::Config,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
    pub(crate) config: Source,
    pub(crate) seal_key: SealKey,
    pub(crate) published: Published,
    pub(crate) webhooks: Webhooks,
    pub(crate) tenant_qps: Option<u32>,
    pub(crate) memory: MemoryPool,
    pub(crate) audit_log: bool,
}

/// What every call can reach, under one version of the configuration. Clones are cheap.
#[derive(Clone)]
struct Api(Arc<Shared>);

struct Shared {
    lasting: Arc<Lasting>,
    gate: Gate,
    former_front_proxies: FormerFrontProxies,
    catalog: Catalog,
    throttles: Arc<Throttles>,
    /// Cancelled when another version takes this one's place.
    superseded: CancellationToken,
}

/// What no configuration changes.
struct Lasting {
    host: Upstream,
    directory: Directory,
    provisioner: Provisioner,
    sealer: Sealer,
    hub: Hub,
    tokens: TokenReviews,
    published: Published,
    webhooks: Webhooks,
    tenant_qps: Option<u32>,
    memory: MemoryPool,
    is_audited: bool,
}

/// Serves until `shutdown` completes and the open requests have drained.
pub(crate) async fn serve(parts: Parts, shutdown: impl Future<Output = ()>) -> Result<()> {
    let Parts {
        listener,
        tls,
        ops,
        kube_config,
        directory,
        provisioner,
        config,
        seal_key,
        published,
        webhooks,
        tenant_qps,
        memory,
        audit_log,
    } = parts;
    let first = config.current();
    let server_tls = tls.clone().admitting(first.front_proxy_cas())?;
    let host = Upstream::new(kube_config).await?;
    let (sealer, tokens) = (Sealer::new(&seal_key)?, TokenReviews::new(host.clone()));
    let lasting = Arc::new(Lasting {
        host,
        directory,
        provisioner,
        sealer,
        hub: Hub::default(),
        tokens,
        published,
        webhooks,
        tenant_qps,
        memory,
        is_audited: audit_log,
    });
    let live = Live::new(Shared::new(&lasting, &first, None)?);
    let proxy = Proxy::new(live.clone(), live.clone())
        .with_limits(first.limits.for_connections())
        .with_ops(ops)
        .with_audit_log(audit_log);

    let reloads = config.follow(|config| {
        let next = Shared::new(&lasting, config, Some(&live.current()))?;
        tls.clone().admitting(config.front_proxy_cas())?;
        live.replace(next);
        proxy.set_limits(config.limits.for_connections());
        Ok(())
    });
    tokio::select! {
        () = proxy.clone().serve(listener, server_tls, shutdown) => Ok(()),
        never = reloads => match never {},
    }
}

impl Shared {
    fn new(lasting: &Arc<Lasting>, config: &Config, last: Option<&Self>) -> Result<Self> {
        // A new verifier knows no keys, and would keep everyone out while a provider is down.
        let verifier = last
            .map(|last| last.gate.oidc.clone())
            .filter(|kept| kept.is_for(&config.oidc));
        let gate = Gate {
            directory: lasting.directory.clone(),
            rules: Arc::new(config.translation_rules()?),
            oidc: verifier.unwrap_or_else(|| Arc::new(oidc::Verifier::new(&config.oidc))),
            front_proxy: config.front_proxy.clone(),
            tokens: lasting.tokens.clone(),
            host: lasting.host.clone(),
        };
        let former = last.map(|last| {
            last.former_front_proxies
                .after(last.gate.front_proxy.as_ref(), gate.front_proxy.as_ref())
        });
        let throttles = Throttles::new(
            config.limits.rates(lasting.tenant_qps),
            config.limits.unshared_watches(),
            lasting.memory.clone(),
        );
        // With the same limits, what is open keeps counting against them.
        let kept = last
            .map(|last| last.throttles.clone())
            .filter(|kept| kept.has_limits_of(&throttles));
        Ok(Self {
            lasting: lasting.clone(),
            gate,
            former_front_proxies: former.unwrap_or_default(),
            catalog: Catalog::new(config, lasting.directory.clone())?,
            throttles: kept.unwrap_or_else(|| Arc::new(throttles)),
            superseded: CancellationToken::new(),
        })
    }
}

impl Api {
    /// With the gateway's own rights, which reach every tenant. Authorize the caller first.
    fn as_gateway(&self) -> Route<'_> {
        Route::new(&self.host, &GATEWAY)
    }
}

/// For a response that the gateway composes from the host's.
fn copy_warnings(from: &HeaderMap, to: &mut HeaderMap) {
    to.remove(WARNING);
    from.get_all(WARNING)
        .iter()
        .for_each(|warning| _ = to.append(WARNING, warning.clone()));
}

impl std::ops::Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl std::ops::Deref for Shared {
    type Target = Lasting;

    fn deref(&self) -> &Lasting {
        &self.lasting
    }
}

impl From<crate::host::HostError> for Status {
    fn from(error: crate::host::HostError) -> Self {
        // The details are in the host's names, and are for the operator.
        tracing::warn!(%error, "a call to the host failed");
        Self::unavailable(
            "the gateway could not complete a call to the host cluster; its log has the cause",
        )
    }
}
