//! The work queue of tenants. kube's `Controller` would drop the events of namespaces whose Tenant is gone.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, FuturesUnordered};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::tenant::TenantName;

/// Lets the events of one change arrive before the work starts.
const GATHER: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const CONCURRENCY: usize = 64;

/// Takes the names of tenants that need a look. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Queue(mpsc::UnboundedSender<ScheduleRequest<TenantName>>);

/// The other end of a [`Queue`].
pub(crate) struct Backlog {
    requests: mpsc::UnboundedReceiver<ScheduleRequest<TenantName>>,
    retries: Queue,
}

impl Queue {
    pub(crate) fn new() -> (Self, Backlog) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender.clone()), Backlog { requests, retries: Self(sender) })
    }

    pub(crate) fn push(&self, tenant: TenantName) {
        self.push_after(tenant, GATHER);
    }

    /// Pushes the tenant whose prefix a host namespace has.
    pub(crate) fn push_owner_of(&self, host_namespace: &str) {
        if let Some(tenant) = TenantName::of_namespace(host_namespace) {
            self.push(tenant);
        }
    }

    fn push_after(&self, message: TenantName, delay: Duration) {
        // The backlog is gone only while the process shuts down.
        self.0.send(ScheduleRequest { message, run_at: Instant::now() + delay }).ok();
    }
}

impl Backlog {
    /// Works for ever: on several tenants at once, but never twice on one. Failures are retried with backoff.
    pub(super) async fn run<F, E: Display>(mut self, work: impl Fn(TenantName) -> F)
    where
        F: Future<Output = Result<(), E>>,
    {
        let mut due = pin!(scheduler(stream::poll_fn(|context| self.requests.poll_recv(context))));
        let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
        let mut pauses = HashMap::new();
        loop {
            let mut startable =
                due.as_mut().hold_unless(|tenant| busy.len() < CONCURRENCY && !busy.contains(tenant));
            tokio::select! {
                Some(tenant) = startable.next() => {
                    busy.insert(tenant.clone());
                    let outcome = work(tenant.clone());
                    running.push(async move { (tenant, outcome.await) });
                }
                Some((tenant, outcome)) = running.next() => {
                    busy.remove(&tenant);
                    let last_pause = pauses.remove(&tenant);
                    if let Err(error) = outcome {
                        let pause = last_pause.map_or(FIRST_RETRY, |last: Duration| (last * 2).min(LONGEST_RETRY));
                        tracing::warn!(%tenant, "{error}; trying again in {pause:?}");
                        pauses.insert(tenant.clone(), pause);
                        self.retries.push_after(tenant, pause);
                    }
                }
                else => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_tenant_that_hangs_or_fails_delays_no_other() {
        let (queue, backlog) = Queue::new();
        let runs = RefCell::new(Vec::new());
        let work = backlog.run(async |tenant: TenantName| {
            runs.borrow_mut().push(tenant.to_string());
            match tenant.as_str() {
                "hangs" => std::future::pending().await,
                "fails" => Err("it failed"),
                _ => Ok(()),
            }
        });
        let events = async {
            ["hangs", "fails", "fine", "fine"].iter().for_each(|name| queue.push(name.parse().unwrap()));
            tokio::time::sleep(Duration::from_secs(1)).await;
            ["hangs", "fine"].iter().for_each(|name| queue.push(name.parse().unwrap()));
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        tokio::select! { () = work => unreachable!(), () = events => {} }
        let count = |name| runs.borrow().iter().filter(|run| *run == name).count();
        assert_eq!([count("hangs"), count("fine"), count("fails")], [1, 2, 4]);
    }
}
