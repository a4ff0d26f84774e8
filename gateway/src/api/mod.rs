//! The API that tenants see: who is calling, and what becomes of each call.

mod absent;
mod authenticate;
mod caller;
mod catalog;
mod cluster;
mod discovery;
mod expiry;
mod namespaces;
mod refusals;
mod reviews;
mod router;
mod throttles;
mod wide;

use std::sync::Arc;

use anyhow::Result;
use http::header::{HeaderMap, WARNING};
use kubeveil_proxy::{Identity, Ops, Proxy, Route, Status, TokenReviews, Upstream};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::authenticate::Gate;
use self::catalog::Catalog;
use self::throttles::Throttles;
use self::wide::{Hub, Sealer};
use crate::config::Config;
use crate::directory::Directory;
use crate::oidc;
use crate::pki::{ListenerTls, SealKey};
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
    pub(crate) config: Arc<Config>,
    pub(crate) seal_key: SealKey,
    pub(crate) tenant_qps: Option<u32>,
}

/// What every call can reach. Clones are cheap.
#[derive(Clone)]
struct Api(Arc<Shared>);

struct Shared {
    host: Upstream,
    directory: Directory,
    provisioner: Provisioner,
    catalog: Catalog,
    sealer: Sealer,
    hub: Hub,
    tokens: TokenReviews,
    throttles: Throttles,
}

/// Serves until `shutdown` is cancelled and the open requests have drained.
pub(crate) async fn serve(parts: Parts, shutdown: CancellationToken) -> Result<()> {
    let Parts { listener, tls, ops, kube_config, directory, provisioner, config, seal_key, tenant_qps } =
        parts;
    let tls = tls.admitting(config.front_proxy_cas())?;
    let host = Upstream::new(kube_config).await?;
    let gate = Gate {
        directory: directory.clone(),
        rules: Arc::new(config.translation_rules()?),
        oidc: oidc::Verifier::new(&config.oidc),
        front_proxy: config.front_proxy.clone(),
        tokens: TokenReviews::new(host.clone()),
        host: host.clone(),
    };
    let api = Api(Arc::new(Shared {
        host,
        catalog: Catalog::new(&config, directory.clone()),
        hub: Hub::default(),
        tokens: gate.tokens.clone(),
        sealer: Sealer::new(&seal_key)?,
        throttles: Throttles::new(config.limits.rates(tenant_qps), config.limits.unshared_watches()),
        directory,
        provisioner,
    }));
    let proxy = Proxy::new(gate, api).with_limits(config.limits.for_connections()).with_ops(ops);
    proxy.serve(listener, tls, shutdown.cancelled()).await;
    Ok(())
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
    from.get_all(WARNING).iter().for_each(|warning| _ = to.append(WARNING, warning.clone()));
}

impl std::ops::Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl From<crate::host::HostError> for Status {
    fn from(error: crate::host::HostError) -> Self {
        // The details are in the host's names, and are for the operator.
        tracing::warn!(%error, "a call to the host failed");
        Self::unavailable("the gateway could not complete a call to the host cluster; its log has the cause")
    }
}
