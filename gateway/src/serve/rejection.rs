//! Tells `doctor`, through the gateway's record, when the configuration file is not the one in
//! force.

use std::time::Duration;

use kubeveil_proxy::prometheus_client::metrics::gauge::Gauge;

use crate::host::{Client, record};

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs for ever. `validity` is zero while the file is rejected.
pub(super) async fn report(client: Client, validity: Gauge) {
    let mut recorded = None;
    loop {
        let is_rejected = validity.get() == 0;
        if recorded != Some(is_rejected) {
            match record::set_rejected_config(&client, is_rejected).await {
                Ok(()) => recorded = Some(is_rejected),
                Err(error) => {
                    tracing::warn!("cannot record whether the configuration is valid: {error:#}")
                }
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
