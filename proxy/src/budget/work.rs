//! Keeps long computations off the threads that serve.

use std::io;
use std::sync::{Arc, LazyLock};

use http::StatusCode;
use tokio::runtime::{Builder, Runtime};

use super::Budget;
use crate::Status;

/// The threads for long work. They are few, so that their parsers take little memory, and they run
/// at a lower priority than the threads that serve.
static WORKERS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism()?.get();
    Builder::new_current_thread()
        .max_blocking_threads((cores / 4).clamp(1, 4))
        .thread_name("kubeveil-work")
        .on_thread_start(lower_priority)
        .build()
});

impl Budget {
    /// Runs `job` on a thread for long work. A budget has one job there at a time, so budgets take
    /// turns.
    pub async fn work<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Status> {
        let failed = |cause: &dyn std::fmt::Display| {
            Status::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("cannot run a conversion: {cause}"),
            )
        };

        let turn = Arc::clone(&self.0.turn)
            .acquire_owned()
            .await
            .map_err(|cause| failed(&cause))?;
        let workers = WORKERS.as_ref().map_err(|cause| failed(cause))?;
        let running = workers.spawn_blocking(move || {
            // The job keeps the turn, since it runs on even if its caller has left.
            let _until_the_job_ends = turn;
            job()
        });
        running.await.map_err(|cause| failed(&cause))
    }
}

/// Does nothing but on Linux, where alone a thread has a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(cause) = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10) {
        tracing::warn!(%cause, "cannot lower the priority of long conversions");
    }
}
