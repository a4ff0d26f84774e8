//! A quota over all of a tenant's namespaces.
//!
//! Each admission reserves its amounts in the Tenant's status, by a write that fails if another
//! replica was first. A count of what really exists replaces the reservations: now and then, and
//! before anything is refused.

pub(crate) mod amount;
mod census;
mod ledger;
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

use self::census::Census;
use self::ledger::{Claim, Limits};
pub(crate) use self::usage::counted_resources;
use crate::host::Client;
use crate::model::tenant::TenantName;

/// Less than the host waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(18);
/// Past this, the calls of one tenant are refused at once.
const MAX_WAITING: usize = 1000;

enum Job {
    Reserve(Claim),
    /// The object with this UID is being deleted, so it was stored.
    Confirm(String),
    Count,
}

type Waiting = HashMap<TenantName, Vec<(Job, oneshot::Sender<Result<(), Status>>)>>;

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Quotas {
    client: Client,
    /// A tenant is here while a task works for it. What has gathered meanwhile goes to the host in
    /// one write.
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
            let claim = Claim::of(
                review.resource(),
                review.object(),
                review.old_object(),
                review.is_dry_run(),
            );
            Job::Reserve(claim.map_err(|error| Status::bad_request(error.to_string()))?)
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
        loop {
            let (jobs, senders): (Vec<_>, Vec<_>) = match self.waiting().entry(tenant.clone()) {
                Entry::Occupied(mut jobs) if !jobs.get().is_empty() => jobs
                    .get_mut()
                    .drain(..)
                    .filter(|(_, sender)| !sender.is_closed())
                    .unzip(),
                Entry::Occupied(none) => return drop(none.remove()),
                Entry::Vacant(_) => return,
            };
            let decided = tokio::time::timeout(DEADLINE, self.decide(&tenant, &jobs)).await;
            let verdicts = decided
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
                });
            senders
                .into_iter()
                .zip(verdicts)
                .for_each(|(sender, verdict)| drop(sender.send(verdict)));
        }
    }

    async fn decide(&self, name: &TenantName, jobs: &[Job]) -> Result<Vec<Result<(), Status>>> {
        let api = self.client.tenants();
        let mut census = None::<Census>;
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
            let is_counted = census
                .as_ref()
                .is_some_and(|census| ledger.take_over(census, &limits));
            let verdicts = jobs.iter().map(|job| match job {
                Job::Reserve(claim) => ledger.reserve(claim, &limits),
                Job::Confirm(uid) => {
                    ledger.confirm(uid);
                    Ok(Ok(()))
                }
                Job::Count => Ok(Ok(())),
            });
            let verdicts = verdicts.collect::<Result<Vec<_>>>()?;

            let is_asked = jobs.iter().any(|job| matches!(job, Job::Count));
            if !is_counted
                && (is_asked || verdicts.iter().any(Result::is_err) || ledger.needs_count(&limits))
            {
                census = Some(Census::take(&self.client, name, &tenant.spec.quota, stored).await?);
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
