//! The virtual cluster's front door. It is the proxy library, used as any embedder would.
//!
//! Calls go to the virtual API server as their caller, but for what only the host can answer.

mod access;
mod metrics;
mod streams;

use std::sync::Arc;

use kubeveil_certs::{San, ServerTls, Serving};
use kubeveil_control_plane::Pki;
use kubeveil_controller::Json;
use kubeveil_proxy::{
    Call, FrontProxy, Identity, Permit, Proxy, Rates, Response, Route, Router, Status, Throttle, Upstream,
    User,
};
use kubeveil_translate::{ApiRequest, Target};
use serde_json::Value;

use self::{
    access::{Access, Callers},
    metrics::Metrics,
    streams::Streams,
};
use crate::{Error, context::Context, error::Doing};

pub(crate) type Front = Proxy<Callers, Routes>;

pub(crate) async fn new(
    context: &Arc<Context>,
    pki: &Pki,
    inner: kube::Config,
    host: kube::Config,
) -> Result<Front, Error> {
    let inner = Upstream::new(inner).await.doing("reach the virtual API server")?;
    let host = Upstream::new(host).await.doing("use the host's kubeconfig")?;
    let front_proxy =
        FrontProxy::new(&pki.front_proxy_ca().trust_bundle(), vec![Pki::FRONT_PROXY_USER.into()]);
    let callers = Callers::new(inner.clone(), front_proxy.doing("trust the front proxy's CA")?);
    let routes = Routes {
        access: Access(inner.clone()),
        streams: Streams::new(context, host.clone()),
        metrics: Metrics::new(context, inner.clone(), host),
        host_calls: Throttle::new(Rates::default()),
        inner,
    };
    Ok(Proxy::new(callers, routes))
}

pub(crate) struct Routes {
    inner: Upstream,
    access: Access,
    streams: Streams,
    metrics: Metrics,
    host_calls: Throttle,
}

impl Router<Option<User>> for Routes {
    /// The virtual API server has flow control of its own. What goes to the host would bypass that.
    fn admit(&self, caller: &Option<User>, request: &ApiRequest) -> Result<Permit, Status> {
        match caller.is_some() && is_for_host(request) {
            true => self.host_calls.admit(request),
            false => Ok(Permit::default()),
        }
    }

    async fn route(&self, caller: Option<User>, call: Call) -> Result<Response, Status> {
        let is_for_host = is_for_host(&call.request);
        let Some(user) = caller else {
            return match is_for_host {
                true => Err(Status::unauthorized("Unauthorized")),
                false => Route::new(&self.inner, &Identity::anonymous()).forward(&call).await,
            };
        };
        if is_for_host {
            self.access.authorize(&user, &call.request).await?;
            return match call.request.resource() {
                Some(resource) if resource.is_opaque() => self.streams.forward(resource, &call).await,
                _ => self.metrics.answer(&call).await,
            };
        }
        let identity = Identity::impersonate(&user)?;
        let route = Route::new(&self.inner, &identity);
        match &call.request.target {
            Target::Other(path) if path == "/apis" => self.metrics.add_to_discovery(route, call).await,
            _ => route.forward(&call).await,
        }
    }
}

fn is_for_host(request: &ApiRequest) -> bool {
    match &request.target {
        Target::Resource(resource) => resource.is_opaque() || resource.group == metrics::GROUP,
        Target::Other(path) => metrics::is_discovery(path),
    }
}

pub(crate) fn tls(context: &Context, pki: &Pki, service: &Value) -> Result<ServerTls, Error> {
    let mut clients = pki.ca().trust_bundle();
    clients.extend(&pki.front_proxy_ca().trust_bundle());
    Ok(ServerTls::from_parts(serving(context, pki, service), clients)?)
}

/// A certificate for every name by which users, host pods and virtual pods know this API.
pub(crate) fn serving(context: &Context, pki: &Pki, service: &Value) -> Serving {
    let (names, options) = (&context.names, &context.options);
    let services = [("kubernetes", "default"), (&*names.cluster, &*names.host_namespace)];
    let dns_names = services.into_iter().flat_map(|(name, namespace)| {
        let longer = ["", ".svc", ".svc.cluster.local"].map(|domain| format!("{name}.{namespace}{domain}"));
        longer.into_iter().chain([name.to_owned()])
    });
    let balancers = service
        .items("status.loadBalancer.ingress")
        .iter()
        .flat_map(|entry| [&entry["ip"], &entry["hostname"]]);
    let addresses =
        service.items("spec.clusterIPs").iter().chain(balancers).filter_map(Value::as_str).map(str::to_owned);

    let mut sans: Vec<San> = dns_names.chain(addresses).filter_map(|name| name.parse().ok()).collect();
    sans.extend(options.tls_san.iter().flat_map(|list| list.0.clone()));
    sans.extend(options.out_kube_config_server.iter().map(|server| server.host.clone()));
    sans.extend(Some(options.listen.ip()).filter(|ip| !ip.is_unspecified()).map(San::from));
    Serving::Issued { ca: pki.ca().clone(), sans, lifetime: Serving::DEFAULT_LIFETIME }
}
