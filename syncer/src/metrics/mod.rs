//! `metrics.k8s.io` inside the virtual cluster, for autoscalers and `kubectl top`.
//!
//! It is an aggregated API on loopback, since the controller-manager calls the virtual API server
//! past the proxy. Every replica serves it, and the leader registers it while the host has one.

mod answers;
mod registration;

use std::sync::Arc;

use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_control_plane::Pki;
use kubeveil_proxy::{Authenticator, Credentials, FrontProxy, Proxy, Status};

use self::answers::Answers;
pub(crate) use self::registration::Registration;
use crate::{Error, context::Context, error::Doing, loopback::Loopback};

pub(crate) const GROUP: &str = "metrics.k8s.io";
const VERSION: &str = "v1beta1";
const API_VERSION: &str = "metrics.k8s.io/v1beta1";
/// The virtual Service that leads to the port.
const SERVICE_NAMESPACE: &str = "kube-system";
const SERVICE_NAME: &str = "kubeveil-metrics";

/// What registers the API, and the server's work. `ca` is that of the front proxy.
pub(crate) fn serve(
    context: Arc<Context>,
    ca: &CertificateAuthority,
    has_replicas: bool,
) -> Result<(Registration, impl Future<Output = ()> + use<>), Error> {
    let port = Loopback::open(SERVICE_NAME, ca, has_replicas)?;
    let name = format!("{SERVICE_NAME}.{SERVICE_NAMESPACE}.svc").parse()?;
    let tls = ServerTls::new(ca, &[name])?;
    let front_proxy = FrontProxy::new(&ca.trust_bundle(), vec![Pki::FRONT_PROXY_USER.into()]);
    let callers = ApiServer(front_proxy.doing("trust the front proxy's CA")?);
    let server =
        Proxy::new(callers, Answers(context)).serve(port.listener, tls, std::future::pending());
    Ok((Registration::new(port.address, ca), server))
}

/// Admits only the virtual API server, which has authorized its own caller.
struct ApiServer(FrontProxy);

impl Authenticator for ApiServer {
    type Caller = ();

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<(), Status> {
        let user = self.0.authenticate(credentials)?;
        user.map(drop)
            .ok_or_else(|| Status::unauthorized("this port is for the virtual API server"))
    }
}
