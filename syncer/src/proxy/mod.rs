//! The virtual cluster's front door. It is the proxy library, used as any embedder would.
//!
//! Calls go to the virtual API server as their caller, but for what only the host can answer.

mod access;
mod callers;

mod routes;
mod stale_watches;
mod streams;

use std::sync::Arc;

use kubeveil_control_plane::Pki;
use kubeveil_proxy::{FrontProxy, Proxy, Throttle, TokenReviews, Upstream, oidc};
use tokio::sync::watch;

use self::{
    access::Access,
    callers::{Callers, Proofs},
    routes::Routes,
    stale_watches::StaleWatches,
    streams::Streams,
};
use crate::{Error, config::Config, context::Context, credentials::Keys, error::Doing};

pub(crate) type Front = Proxy<Callers, Routes>;

/// What follows the configuration file.
struct Settings {
    oidc: Arc<oidc::Verifier>,
    host_calls: Throttle,
}

impl Settings {
    fn new(config: &Config) -> Self {
        Self {
            oidc: Arc::new(oidc::Verifier::new(config.oidc.clone())),
            host_calls: Throttle::new(config.limits.tenant),
        }
    }
}

/// The proxy, and the endless work that keeps it in step with `config`.
pub(crate) async fn new(
    context: &Arc<Context>,
    keys: watch::Receiver<Arc<Keys>>,
    config: watch::Receiver<Arc<Config>>,
    virtual_server: kube::Config,
    host: kube::Config,
    ops: &kubeveil_proxy::Ops,
) -> Result<(Front, impl Future<Output = ()> + use<>), Error> {
    let stale_watches = StaleWatches::new(virtual_server.clone())?;
    let virtual_server = Upstream::new(virtual_server)
        .await
        .doing("reach the virtual API server")?;
    let host = Upstream::new(host)
        .await
        .doing("use the host's kubeconfig")?;
    let front_proxy = front_proxy(&keys.borrow())?;

    let first = config.borrow().clone();
    let (publish, settings) = watch::channel(Settings::new(&first));

    let proofs = Proofs {
        tokens: TokenReviews::new(virtual_server.clone()),
        keys,
    };

    let callers = Callers {
        front_proxy,
        proofs: proofs.clone(),
        settings: settings.clone(),
        access: Access(virtual_server.clone()),
    };

    let routes = Routes {
        names: context.names.clone(),
        access: Access(virtual_server.clone()),
        streams: Streams::new(context, host),
        proofs,
        settings,
        stale_watches,
        virtual_server,
    };

    let front = Proxy::new(callers, routes)
        .with_limits(first.limits.connection.clone())
        .with_audit_log(context.options.audit_log)
        .with_ops(ops.clone());
    Ok((front.clone(), follow(config, first, front, publish)))
}

/// Believes the user in a request's headers if the cluster's own front proxy has sent them.
fn front_proxy(keys: &Keys) -> Result<FrontProxy, Error> {
    let cas = keys.pki.front_proxy_ca().trust_bundle();
    FrontProxy::new(&cas, vec![Pki::FRONT_PROXY_USER.into()]).doing("trust the front proxy's CA")
}

/// What has not changed keeps its state: the providers' keys, and the places that are taken.
async fn follow(
    mut config: watch::Receiver<Arc<Config>>,
    mut last: Arc<Config>,
    front: Front,
    settings: watch::Sender<Settings>,
) {
    while config.changed().await.is_ok() {
        let next = config.borrow_and_update().clone();
        front.set_limits(next.limits.connection.clone());
        settings.send_modify(|settings| {
            if next.oidc != last.oidc {
                settings.oidc = Arc::new(oidc::Verifier::new(next.oidc.clone()));
            }
            if next.limits.tenant != last.limits.tenant {
                settings.host_calls = Throttle::new(next.limits.tenant);
            }
        });
        last = next;
    }
    std::future::pending().await
}
