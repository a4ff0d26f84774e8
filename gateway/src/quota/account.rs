//! One replica's work on one tenant's ledger.

use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::block::{self, BLOCK_LIFETIME, Block, Burst, RETURN_TIME};
use super::ledger::{Limits, QuotaRequest, Verdict};
use super::recount::Recount;
use crate::directory::Directory;
use crate::host::{Client, Outcome};
use crate::model::tenant::{Ledger, Tenant, TenantName};

/// Between looks at a ledger in which another replica's block is in the way.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) enum Job {
    Reserve(QuotaRequest),
    /// The object with this UID is being deleted, so it was stored.
    Confirm(String),
    Count,
}

pub(super) struct Account {
    client: Client,
    directory: Directory,
    name: TenantName,
    block: Option<Block>,
    burst: Burst,
    /// The answer to our last write, which the directory may not have yet.
    written: Option<Tenant>,
}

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

    fn creation(&self) -> Option<&QuotaRequest> {
        match self {
            Self::Reserve(request) if request.is_creation() => Some(request),
            _ => None,
        }
    }
}

impl Account {
    pub(super) fn new(client: Client, directory: Directory, name: TenantName) -> Self {
        Self {
            client,
            directory,
            name,
            block: None,
            burst: Burst::default(),
            written: None,
        }
    }

    /// When the block must be returned, if there is one.
    pub(super) fn block_expires(&self) -> Option<Instant> {
        self.block.as_ref().map(|block| block.expires)
    }

    /// Whether the job was a new object for which the block had room.
    pub(super) fn admit_from_block(&mut self, job: &Job) -> bool {
        let mut admit = || {
            let tenant = self.directory.any_tenant(self.name.as_str())?;
            self.block.as_mut()?.admit(job.creation()?, tenant.object())
        };
        admit().map(|taken| self.burst.note(taken)).is_some()
    }

    /// Returns the block and applies the jobs in one write, and starts over if another replica
    /// writes first. After a failure the block is returned by the next call.
    pub(super) async fn decide(&mut self, jobs: &[Job]) -> Result<Vec<Verdict>> {
        let returned = self.block.as_mut().map(Block::close);
        let patience = Instant::now() + BLOCK_LIFETIME + RETURN_TIME;
        let mut recount = None::<Recount>;
        let mut remembered = self.last_seen();
        loop {
            // What is remembered may be out of date, so it counts only where a write confirms it.
            let is_fresh = remembered.is_none();
            let found = match remembered.take() {
                None => self.client.tenants().get(self.name.as_str()).await?,
                remembered => remembered,
            };
            let Some(tenant) = found.filter(|tenant| !tenant.spec.quota.is_empty()) else {
                self.block = None;
                return Ok(vec![Ok(()); jobs.len()]);
            };
            let limits = Limits::of(&tenant.spec.quota)?;
            let stored = tenant
                .status
                .as_ref()
                .and_then(|status| status.quota.clone())
                .unwrap_or_default();
            let mut ledger = stored.clone();
            if let Some(block) = &returned {
                block.return_to(&mut ledger);
            }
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
                if is_fresh {
                    recount = Some(
                        Recount::take(&self.client, &self.name, &tenant.spec.quota, stored).await?,
                    );
                }
                continue;
            }
            if is_held_back(&verdicts) && block::is_one_due(&ledger) && Instant::now() < patience {
                // Two replicas must not each wait for the block that the other has yet to return.
                let mut without_ours = stored.clone();
                if let Some(block) = &returned {
                    block.return_to(&mut without_ours);
                }
                if without_ours == stored {
                    sleep(RETRY_PAUSE).await;
                } else {
                    self.write(&tenant, &without_ours, &stored).await?;
                }
                continue;
            }
            if ledger == stored {
                if is_fresh {
                    self.block = None;
                    return Ok(verdicts);
                }
                continue;
            }

            let mut burst = self.burst.clone();
            let mut block = None;
            if !refuses && jobs.iter().any(|job| job.creation().is_some()) {
                for request in jobs.iter().filter_map(Job::creation) {
                    burst.note(limits.wanted_by(request));
                }
                block = Block::set_aside(&mut ledger, &tenant, &limits, &burst)?;
            }
            if self.write(&tenant, &ledger, &stored).await? {
                self.burst = burst;
                self.block = block;
                return Ok(verdicts);
            }
        }
    }

    /// The latest Tenant that is known with no call to the host, if it has a quota.
    fn last_seen(&mut self) -> Option<Tenant> {
        let watched = self.directory.any_tenant(self.name.as_str());
        let watched = watched.map(|tenant| tenant.object().clone());
        let version = |tenant: &Tenant| {
            tenant
                .metadata
                .resource_version
                .as_ref()?
                .parse::<u64>()
                .ok()
        };
        let latest = watched
            .into_iter()
            .chain(self.written.take())
            .max_by_key(version);
        latest.filter(|tenant| !tenant.spec.quota.is_empty())
    }

    /// Returns false if the Tenant has changed or gone since it was read.
    async fn write(&mut self, tenant: &Tenant, ledger: &Ledger, stored: &Ledger) -> Result<bool> {
        let patch = json!({
            "metadata": {"resourceVersion": tenant.metadata.resource_version},
            "status": {"quota": ledger.patch_over(stored)},
        });
        let api = self.client.tenants();
        self.written = api
            .merge_status(self.name.as_str(), &patch)
            .await
            .unless_raced()?;
        Ok(self.written.is_some())
    }
}

/// Whether a job was refused for now, and not for being past the quota.
fn is_held_back(verdicts: &[Verdict]) -> bool {
    let mut refusals = verdicts.iter().filter_map(|verdict| verdict.as_ref().err());
    refusals.any(|refusal| refusal.code() == StatusCode::SERVICE_UNAVAILABLE)
}
