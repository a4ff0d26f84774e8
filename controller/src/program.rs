//! What both programs do as processes: find the host, log, and stop on a signal.

mod http_proxy;
mod kubeconfig;
mod log_queue;
mod logging;
mod terminal;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::{
    kubeconfig::{HostConfigError, config_of, host_config},
    log_queue::LogQueue,
    logging::Logging,
    terminal::{parse_duration, print_result, roughly, table},
};

/// A token that the first SIGTERM or SIGINT cancels. A second one ends the process at once, with
/// code 1.
///
/// Call it within a tokio runtime.
pub fn shutdown_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!(
            "shutting down once open requests have finished; signal again to stop at once"
        );
        trigger.cancel();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        std::process::exit(1);
    });
    Ok(shutdown)
}
