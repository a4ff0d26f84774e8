//! Reconciles while this replica leads.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use kubeveil_program::{Board, ModuleState, Monitor};
use kubeveil_proxy::Ops;
use kubeveil_proxy::prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use super::Reconciler;
use crate::directory::{Backlog, Queue};
use crate::model::tenant::TenantName;

struct Runner {
    reconciler: Reconciler,
    queue: Queue,
    leadership: watch::Receiver<bool>,
    monitor: Monitor,
    leader_gauge: Gauge,
    /// A follower cannot tell how far the leader has come. So it keeps every tenant that has
    /// changed, for the time when it leads.
    deferred: Mutex<HashSet<TenantName>>,
}

impl Reconciler {
    /// Shows the reconciler's state on `ops` at once. The future runs for ever. The election behind
    /// `leadership` must not have begun, since only its changes are followed.
    pub(crate) fn run(
        self,
        queue: Queue,
        backlog: Backlog,
        leadership: watch::Receiver<bool>,
        ops: &Ops,
    ) -> impl Future<Output = ()> + use<> {
        let (monitor, leader_gauge) = show(ops, &queue);
        let runner = Runner {
            reconciler: self,
            queue,
            leadership,
            monitor,
            leader_gauge,
            deferred: Mutex::default(),
        };
        async move {
            let rounds = backlog.run(|tenant| runner.round(tenant));
            tokio::join!(rounds, runner.follow_leadership());
        }
    }

    fn is_on_the_host(&self, tenant: &TenantName) -> bool {
        self.directory.any_tenant(tenant.as_str()).is_some()
            || !self.directory.namespaces_of(tenant).is_empty()
    }
}

impl Runner {
    async fn round(&self, tenant: TenantName) -> Result<Option<Duration>> {
        let is_leader = *self.leadership.borrow();
        if !is_leader {
            if self.reconciler.is_on_the_host(&tenant) {
                self.deferred().insert(tenant);
            } else {
                self.deferred().remove(&tenant);
            }
            return Ok(None);
        }

        let outcome = catch_panic(self.reconciler.reconcile(tenant.clone())).await;
        if let Err(error) = &outcome {
            tracing::warn!(tenant = tenant.as_str(), "{error:#}");
            self.monitor.fail(format_args!("{tenant}: {error:#}"));
        }
        self.deferred().remove(&tenant);
        outcome
    }

    async fn follow_leadership(&self) {
        let mut leadership = self.leadership.clone();
        while leadership.changed().await.is_ok() {
            let is_leader = *leadership.borrow_and_update();
            self.leader_gauge.set(is_leader.into());
            if is_leader {
                self.monitor.set_state(ModuleState::Running);
                for tenant in self.deferred().drain() {
                    self.queue.push(tenant);
                }
            } else {
                self.monitor.set_state(ModuleState::Off);
            }
        }
    }

    fn deferred(&self) -> MutexGuard<'_, HashSet<TenantName>> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The reconciler's row on the page, and the gauge that says whether this replica leads.
fn show(ops: &Ops, queue: &Queue) -> (Monitor, Gauge) {
    let board = Board::default();
    let leader = Gauge::default();
    let monitor = board.monitor("tenants");
    queue.show_on(&monitor);

    for (name, help, metric) in board.metrics() {
        ops.register(name, help, metric);
    }
    ops.register("leader", "Whether this replica reconciles", leader.clone());
    ops.page("/modules", move || board.page());
    (monitor, leader)
}

/// A round reads what its tenant has written. A bug that this sets off must not end the process for
/// all tenants.
pub(super) async fn catch_panic<T>(round: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(round).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(anyhow!("the reconciler panicked; the log has the cause")))
}
