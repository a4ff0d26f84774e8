//! A quota over all of a tenant's namespaces.
//!
//! Each admission reserves its amounts in the Tenant's status, by a write that fails if another
//! replica was first. A count of what really exists replaces the reservations: now and then, and
//! before anything is refused.

pub(crate) mod amount;
mod ledger;
mod recount;
mod usage;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use kubeveil_controller::Json;
use kubeveil_program::admission::{Operation, Review};
use kubeveil_proxy::Status;
use serde_json::json;
use tokio::sync::oneshot;

use self::ledger::{Limits, QuotaRequest, Verdict};
use self::recount::Recount;
pub(crate) use self::usage::counted_resources;
use crate::host::Client;
use crate::model::tenant::{Ledger, TenantName};

/// Less than the host waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(18);
/// Past this, the calls of one tenant are refused at once.
const MAX_WAITING: usize = 1000;

enum Job {
    Reserve(QuotaRequest),
    /// The object with this UID is being deleted, so it was stored.
    Confirm(String),
    Count,
}

/// Jobs, each with the channel for its verdict.
type Batch = Vec<(Job, oneshot::Sender<Verdict>)>;
type Waiting = HashMap<TenantName, Batch>;

impl Job {
    fn apply(&self, ledger: &mut Ledger, limits: &Limits<'_>) -> Result<Verdict> {
        match self {
            Self::Reserve(request) => ledger.reserve(request, limits),
            Self::Confirm(uid) => {
                ledger.confirm(uid);
                Ok(Ok(()))
            }
            Self::Count => Ok(Ok(())),
        }
    }
}

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Quotas {
    client: Client,
    /// A tenant has an entry while a task works for it. The jobs that gather during one write to
    /// the host go into the next write together.
    waiting: Arc<Mutex<Waiting>>,
}

impl Quotas {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            waiting: Arc::default(),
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
        match self.waiting().entry(tenant.clone()) {
            Entry::Occupied(jobs) if jobs.get().len() >= MAX_WAITING => {
                return Err(Status::unavailable(
                    "too many objects wait for the tenant's quota",
                ));
            }
            Entry::Occupied(mut jobs) => jobs.get_mut().push((job, sender)),
            Entry::Vacant(place) => {
                place.insert(vec![(job, sender)]);
                tokio::spawn(self.clone().work(tenant.clone()));
            }
        }
        verdict
            .await
            .unwrap_or_else(|_| Err(Status::unavailable("the gateway is shutting down")))
    }

    async fn work(self, tenant: TenantName) {
        while let Some(batch) = self.next_batch(&tenant) {
            let (jobs, senders): (Vec<_>, Vec<_>) = batch
                .into_iter()
                .filter(|(_, sender)| !sender.is_closed())
                .unzip();

            let decided = tokio::time::timeout(DEADLINE, self.decide(&tenant, &jobs)).await;
            let verdicts = match decided.context("timed out").flatten() {
                Ok(verdicts) => verdicts,
                Err(error) => {
                    tracing::warn!(
                        tenant = tenant.as_str(),
                        "cannot keep account of the quota: {error:#}"
                    );
                    let failure = Status::unavailable(
                        "cannot check the tenant's quota; the gateway's log has the cause",
                    );
                    vec![Err(failure); jobs.len()]
                }
            };

            for (sender, verdict) in senders.into_iter().zip(verdicts) {
                // The host may have stopped waiting.
                drop(sender.send(verdict));
            }
        }
    }

    /// Takes the jobs that wait. If there are none, the tenant's entry goes under the same lock,
    /// so that the next job starts a new task.
    fn next_batch(&self, tenant: &TenantName) -> Option<Batch> {
        let mut waiting = self.waiting();
        let batch = std::mem::take(waiting.get_mut(tenant)?);
        if batch.is_empty() {
            waiting.remove(tenant);
            return None;
        }
        Some(batch)
    }

    /// Applies the jobs to the stored ledger, and starts over if another replica writes it first.
    async fn decide(&self, name: &TenantName, jobs: &[Job]) -> Result<Vec<Verdict>> {
        let api = self.client.tenants();
        let mut recount = None::<Recount>;
        loop {
            let found = api.get(name.as_str()).await?;
            let Some(tenant) = found.filter(|tenant| !tenant.spec.quota.is_empty()) else {
                return Ok(vec![Ok(()); jobs.len()]);
            };
            let limits = Limits::of(&tenant.spec.quota)?;
            let stored = tenant
                .status
                .and_then(|status| status.quota)
                .unwrap_or_default();

            let mut ledger = stored.clone();
            let is_counted = recount
                .as_ref()
                .is_some_and(|recount| ledger.take_over(recount, &limits));
            let verdicts = jobs
                .iter()
                .map(|job| job.apply(&mut ledger, &limits))
                .collect::<Result<Vec<_>>>()?;

            // A refusal may rest on objects that have been deleted since the last count.
            let refuses = verdicts.iter().any(Result::is_err);
            let is_asked = jobs.iter().any(|job| matches!(job, Job::Count));
            if !is_counted && (is_asked || refuses || ledger.needs_count(&limits)) {
                recount =
                    Some(Recount::take(&self.client, name, &tenant.spec.quota, stored).await?);
                continue;
            }

            if ledger == stored {
                return Ok(verdicts);
            }
            let patch = json!({
                "metadata": {"resourceVersion": tenant.metadata.resource_version},
                "status": {"quota": ledger.patch_over(&stored)},
            });
            match api.merge_status(name.as_str(), &patch).await {
                Err(error) if error.is(409) => {}
                written => return Ok(written.map(|_| verdicts)?),
            }
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
