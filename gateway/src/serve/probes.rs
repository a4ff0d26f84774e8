//! What takes a running replica out of service.

use std::time::Duration;

use kubeveil_proxy::Ops;

use crate::host::{Client, Outcome};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Takes the replica out of service while it cannot reach the host. One failed probe is not enough
/// for that.
pub(super) async fn report_reachability(client: Client, ops: Ops) {
    let mut failed_before = false;
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let outcome = client.version().await.trying_to("reach its API server");
        match &outcome {
            Ok(_) => ops.ready("host"),
            Err(error) if failed_before => ops.wait_for("host", error.to_string()),
            Err(_) => {}
        }
        failed_before = outcome.is_err();
    }
}

/// Takes the replica out of service while it would go by old news, and so miss revocations and
/// deletions.
pub(super) async fn report_staleness(
    what: &'static str,
    staleness: impl Fn() -> Option<String>,
    ops: Ops,
) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        match staleness() {
            Some(why) => ops.wait_for(what, why),
            None => ops.ready(what),
        }
    }
}
