//! Whether the virtual API server can serve.

use std::time::Duration;

use kubeveil_proxy::Ops;
use tokio::time::{sleep, timeout};

const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// Has `/readyz` follow the virtual API server's own.
pub(super) async fn report(client: kube::Client, ops: Ops) {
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
