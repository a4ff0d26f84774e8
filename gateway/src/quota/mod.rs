//! A quota over all of a tenant's namespaces.
//!
//! Each admission reserves its amounts in the Tenant's status, by a write that fails if another
//! replica was first. In a burst, one such write reserves a block for the objects to come. A count
//! of what really exists replaces the reservations: now and then, and before anything is refused.

mod account;
pub(crate) mod amount;
mod block;
mod footprint;
mod ledger;
mod recount;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use kubeveil_controller::Json;
use kubeveil_program::admission::{Operation, Review};
use kubeveil_proxy::Status;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use self::account::{Account, Job};
use self::block::BLOCK_LIFETIME;
pub(crate) use self::footprint::Footprint;
use self::ledger::{QuotaRequest, Verdict};
pub(crate) use self::usage::{counted_resources, has_ended};
use crate::directory::Directory;
use crate::host::Client;
use crate::model::tenant::TenantName;

/// Less than the host waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(18);
/// Past this, the calls of one tenant are refused at once.
const MAX_WAITING: usize = 1000;

/// A job, with the channel for its verdict.
type Asked = (Job, oneshot::Sender<Verdict>);
type Queues = HashMap<TenantName, mpsc::Sender<Asked>>;

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Quotas {
    client: Client,
    directory: Directory,
    /// A tenant has an entry while a task works for it. The jobs that gather during one write to
    /// the host go into the next write together.
    queues: Arc<Mutex<Queues>>,
}

impl Quotas {
    pub(crate) fn new(client: Client, directory: Directory) -> Self {
        Self {
            client,
            directory,
            queues: Arc::default(),
        }
    }

    /// Decides on the request of an AdmissionReview.
    pub(crate) async fn admit(&self, tenant: &TenantName, review: &Review) -> Result<(), Status> {
        let job = if review.operation() == Operation::Delete {
            Job::Confirm(review.old_object().uid().into())
        } else {
            let request = QuotaRequest::of(
                review.resource(),
                review.object(),
                review.old_object(),
                review.is_dry_run(),
            );
            Job::Reserve(request.map_err(|error| Status::bad_request(error.to_string()))?)
        };
        self.submit(tenant, job).await
    }

    /// Brings the tenant's status up to what it really uses.
    pub(crate) async fn count(&self, tenant: &TenantName) -> Result<(), Status> {
        self.submit(tenant, Job::Count).await
    }

    async fn submit(&self, tenant: &TenantName, job: Job) -> Result<(), Status> {
        let (sender, verdict) = oneshot::channel();
        let start_task = || {
            let (queue, jobs) = mpsc::channel(MAX_WAITING);
            tokio::spawn(self.clone().work(tenant.clone(), jobs));
            queue
        };
        self.queues()
            .entry(tenant.clone())
            .or_insert_with(start_task)
            .try_send((job, sender))
            .map_err(|_| Status::unavailable("too many objects wait for the tenant's quota"))?;
        verdict
            .await
            .unwrap_or_else(|_| Err(Status::unavailable("the gateway is shutting down")))
    }

    /// It stays a while after the last job, so that it can tell a burst.
    async fn work(self, tenant: TenantName, mut queue: mpsc::Receiver<Asked>) {
        let mut account = Account::new(self.client.clone(), self.directory.clone(), tenant.clone());
        loop {
            let block_expires = account.block_expires();
            let until = block_expires.unwrap_or_else(|| Instant::now() + BLOCK_LIFETIME);
            let mut batch = Vec::new();
            if timeout_at(until, queue.recv_many(&mut batch, MAX_WAITING))
                .await
                .is_ok()
            {
                answer(&mut account, &tenant, batch).await;
            } else if block_expires.is_some() {
                decide(&mut account, &tenant, &[]).await;
            } else if self.retire(&tenant, &queue) {
                return;
            }
        }
    }

    /// Takes the tenant's entry away if no job waits. Jobs come under the same lock, so that the
    /// next one starts a new task.
    fn retire(&self, tenant: &TenantName, queue: &mpsc::Receiver<Asked>) -> bool {
        let mut queues = self.queues();
        queue.is_empty() && queues.remove(tenant).is_some()
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The host may have stopped waiting for any of the verdicts.
async fn answer(account: &mut Account, tenant: &TenantName, batch: Vec<Asked>) {
    let mut jobs = Vec::new();
    let mut senders = Vec::new();
    for (job, sender) in batch.into_iter().filter(|(_, sender)| !sender.is_closed()) {
        if account.admit_from_block(&job) {
            drop(sender.send(Ok(())));
        } else {
            jobs.push(job);
            senders.push(sender);
        }
    }
    if jobs.is_empty() {
        return;
    }
    for (sender, verdict) in senders
        .into_iter()
        .zip(decide(account, tenant, &jobs).await)
    {
        drop(sender.send(verdict));
    }
}

async fn decide(account: &mut Account, tenant: &TenantName, jobs: &[Job]) -> Vec<Verdict> {
    let decided = timeout(DEADLINE, account.decide(jobs)).await;
    decided
        .context("timed out")
        .flatten()
        .unwrap_or_else(|error| {
            tracing::warn!(
                tenant = tenant.as_str(),
                "cannot keep account of the quota: {error:#}"
            );
            let failure = Status::unavailable(
                "cannot check the tenant's quota; the gateway's log has the cause",
            );
            vec![Err(failure); jobs.len()]
        })
}
