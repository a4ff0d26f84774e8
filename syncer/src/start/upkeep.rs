//! The background work that is no kind's.

use std::{path::PathBuf, sync::Arc, time::Duration};

use kubeveil_certs::ServerTls;
use kubeveil_control_plane::Pki;
use kubeveil_controller::{Json, Scope};
use kubeveil_proxy::Ops;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{Error, context::Context, proxy, resources::SERVICES};

const RENEW_EVERY: Duration = Duration::from_secs(30 * 24 * 3600);
const RETRY_AFTER: Duration = Duration::from_secs(60);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// Keeps the serving certificate in step with the host Service's addresses, and ends when that Service does.
///
/// The host is then collecting all our objects, and to go on would mean fighting it.
pub(super) fn follow_service(
    context: &Arc<Context>,
    pki: &Pki,
    tls: &ServerTls,
) -> impl Future<Output = Error> + use<> {
    let (context, pki, tls, changed) = (context.clone(), pki.clone(), tls.clone(), Arc::new(Notify::new()));
    let key = context.names.on_host(&context.anchor.name);
    let scope =
        Scope { fields: Some(format!("metadata.name={}", key.name)), ..context.host_scope(&SERVICES) };
    let (services, notify) = (context.host.cache(&SERVICES, scope), changed.clone());
    services.on_change(move |_| notify.notify_one());
    async move {
        while let Some(service) =
            services.get(&key).filter(|service| service.text("metadata.uid") == context.anchor.uid)
        {
            if let Err(error) = tls.set_serving(proxy::serving(&context, &pki, &service)) {
                tracing::error!("cannot cover the addresses of the host Service {key}: {error}");
            }
            changed.notified().await;
        }
        Error::ServiceDeleted(key.to_string())
    }
}

pub(super) async fn renew_kubeconfig(context: Arc<Context>, pki: Pki, port: u16, file: PathBuf) {
    loop {
        sleep(RENEW_EVERY).await;
        while let Err(error) = super::secrets::export_kubeconfig(&context, &pki, port, &file).await {
            tracing::warn!("the admin's kubeconfig is not renewed yet: {error}");
            sleep(RETRY_AFTER).await;
        }
    }
}

/// Has `/readyz` follow the virtual API server's own.
pub(super) async fn report_readiness(client: kube::Client, ops: Ops) {
    const PART: &str = "virtual API server";
    loop {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/readyz");
        match timeout(PROBE_LIMIT, client.request_text(request)).await {
            Ok(Ok(_)) => ops.ready(PART),
            Ok(Err(kube::Error::Api(_))) => ops.wait_for(PART, "it is not ready"),
            Ok(Err(_)) | Err(_) => ops.wait_for(PART, "it does not answer"),
        }
        sleep(PROBE_EVERY).await;
    }
}
