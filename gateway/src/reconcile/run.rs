//! Reconciles while this replica leads.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use kubeveil_program::{Board, ModuleState, Monitor};
use kubeveil_proxy::Ops;
use kubeveil_proxy::prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use super::Reconciler;
use crate::directory::{Backlog, Queue};
use crate::model::tenant::TenantName;

impl Reconciler {
    /// Shows its state on `ops` at once. The future runs for ever. `leadership` is of an election
    /// that has not begun.
    pub(crate) fn run(
        self,
        queue: Queue,
        backlog: Backlog,
        leadership: watch::Receiver<bool>,
        ops: &Ops,
    ) -> impl Future<Output = ()> + use<> {
        let (monitor, leader) = show(ops, &queue);
        async move {
            // A follower cannot tell how far the leader has come, so it keeps every tenant that has
            // changed.
            let put_off = Mutex::new(HashSet::new());
            let put_off = || put_off.lock().unwrap_or_else(PoisonError::into_inner);
            let this = &self;
            let leading = &leadership;
            let monitor = &monitor;
            let put_off = &put_off;
            let rounds = backlog.run(|tenant| async move {
                let is_leader = *leading.borrow();
                let outcome = if is_leader {
                    contained(this.reconcile(tenant.clone())).await
                } else {
                    Ok(None)
                };
                if let Err(error) = &outcome {
                    tracing::warn!(tenant = tenant.as_str(), "{error:#}");
                    monitor.fail(format_args!("{tenant}: {error:#}"));
                }
                match !is_leader && this.is_on_the_host(&tenant) {
                    true => put_off().insert(tenant),
                    false => put_off().remove(&tenant),
                };
                outcome
            });
            let turns = async {
                let mut leadership = leadership.clone();
                while leadership.changed().await.is_ok() {
                    let is_leader = *leadership.borrow_and_update();
                    leader.set(is_leader.into());
                    monitor.set_state(if is_leader {
                        ModuleState::Running
                    } else {
                        ModuleState::Off
                    });
                    if is_leader {
                        put_off().drain().for_each(|tenant| queue.push(tenant));
                    }
                }
            };
            tokio::join!(rounds, turns);
        }
    }

    fn is_on_the_host(&self, tenant: &TenantName) -> bool {
        self.directory.any_tenant(tenant.as_str()).is_some()
            || !self.directory.namespaces_of(tenant).is_empty()
    }
}

/// The reconciler's row on the page, and the gauge that says whether this replica leads.
fn show(ops: &Ops, queue: &Queue) -> (Monitor, Gauge) {
    let board = Board::default();
    let leader = Gauge::default();
    let monitor = board.monitor("tenants");
    queue.show_on(&monitor);
    board
        .metrics()
        .into_iter()
        .for_each(|(name, help, metric)| ops.register(name, help, metric));
    ops.register("leader", "Whether this replica reconciles", leader.clone());
    ops.page("/modules", move || board.page());
    (monitor, leader)
}

/// A round reads what its tenant has written. A bug that this sets off must not end the process for
/// all tenants.
async fn contained<T>(round: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(round)).await;
    outcome.unwrap_or_else(|_| {
        Err(anyhow::anyhow!(
            "the reconciler panicked; the log has the cause"
        ))
    })
}
