//! The life of one module.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Module, ModuleState, Monitor, Run};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LAST_BACKOFF: Duration = Duration::from_secs(15);

/// Keeps one module in the `desired` state, and starts over whenever that changes.
pub(super) async fn supervise<M: Module>(mut desired: watch::Receiver<Arc<M>>, monitor: Monitor) {
    let mut running = Running {
        monitor,
        watches: None,
        tasks: JoinSet::new(),
    };
    loop {
        let module = desired.borrow_and_update().clone();
        tokio::select! {
            biased;
            changed = desired.changed() => if changed.is_err() { return },
            never = running.reconcile(&*module) => match never {},
        }
    }
}

/// What runs of a module. It outlives a change of the desired state, so that the old run goes on
/// until the new one is prepared.
struct Running {
    monitor: Monitor,
    watches: Option<Box<dyn Send>>,
    tasks: JoinSet<Infallible>,
}

impl Running {
    /// Starts or switches off `module`, and tries again after each failure.
    async fn reconcile(&mut self, module: &impl Module) -> Infallible {
        let mut backoff = FIRST_BACKOFF;
        if module.is_on() && self.watches.is_none() {
            self.monitor.set_state(ModuleState::Starting);
        }

        loop {
            let cause = if module.is_on() {
                self.run(module).await
            } else {
                self.switch_off(module).await
            };

            tracing::warn!(
                module = self.monitor.name(),
                "{cause}; this will be tried again"
            );
            self.monitor.fail(cause);
            if module.is_on() && self.watches.is_none() {
                self.monitor.set_state(ModuleState::Failing);
            }

            sleep(backoff).await;
            backoff = (backoff * 2).min(LAST_BACKOFF);
        }
    }

    /// Returns only with a failure.
    async fn run(&mut self, module: &impl Module) -> String {
        let Run { watches, tasks } = match module.prepare(&self.monitor).await {
            Ok(run) => run,
            Err(cause) => return cause,
        };

        let is_new = self.watches.is_none();
        self.stop().await;
        self.watches = Some(watches);
        self.monitor
            .set_queues(tasks.iter().filter_map(|task| task.queue.clone()).collect());
        self.tasks.extend(tasks.into_iter().map(|task| task.work));
        self.monitor.set_state(ModuleState::Running);
        if is_new {
            tracing::info!(module = self.monitor.name(), "running");
        }

        // Tasks never finish, so one that ends has panicked.
        let Some(Err(panic)) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        self.stop().await;
        panic.to_string()
    }

    /// Returns only with a failure.
    async fn switch_off(&mut self, module: &impl Module) -> String {
        let was_on = self.monitor.state() != ModuleState::Off;
        self.monitor.set_state(ModuleState::Stopping);
        self.stop().await;
        if let Err(cause) = module.clean().await {
            return cause;
        }

        self.monitor.set_state(ModuleState::Off);
        if was_on {
            tracing::info!(module = self.monitor.name(), "switched off");
        }
        std::future::pending().await
    }

    /// The watches go first, so that nothing refills a queue. No work is running once this returns.
    async fn stop(&mut self) {
        self.watches = None;
        self.tasks.shutdown().await;
        self.monitor.set_queues(Vec::new());
    }
}
