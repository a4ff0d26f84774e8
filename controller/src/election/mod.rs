//! Leader election through a Lease.

#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Api, Error, Json, Key, Resource};

const LEASES: Resource = Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases");
const HOLDER: &str = "spec.holderIdentity";
const DURATION: &str = "spec.leaseDurationSeconds";
const TRANSITIONS: &str = "spec.leaseTransitions";
const DEFAULT_SECONDS: u32 = 15;

/// One candidate in an election. It needs the rights to get, create and update its Lease.
///
/// No two machines' clocks are compared. A candidate takes the Lease once it has itself seen it
/// unchanged for the whole duration, and a leader steps down two thirds of that after its last
/// renewal began.
///
/// ```no_run
/// # use kubeveil_controller::{Election, Key, while_leading};
/// # async fn run(client: kube::Client, reconcile: impl AsyncFn()) {
/// let mut election = Election::new(client, Key::new("my-system", "my-controller"));
/// let work = while_leading(election.leadership(), || reconcile());
/// tokio::select! {
///     _ = election.run() => {}
///     _ = work => {}
///     _ = tokio::signal::ctrl_c() => {}
/// }
/// election.resign().await;
/// # }
/// ```
#[derive(Debug)]
pub struct Election {
    api: Api,
    lease: Key,
    identity: String,
    seconds: u32,
    owners: Value,
    leading: watch::Sender<bool>,
    seen: Observed,
}

/// The Lease as it was last seen.
#[derive(Debug)]
struct Observed {
    lease: Value,
    /// Since when it has been so, by our own clock.
    since: Instant,
}

impl Election {
    /// A candidate for `lease`, which is made if it is missing. Its identity is the host's name and
    /// a random part.
    pub fn new(client: kube::Client, lease: Key) -> Self {
        Self {
            api: Api::new(client, LEASES),
            lease,
            identity: format!("{}_{:016x}", host_name(), RandomState::new().hash_one(())),
            seconds: DEFAULT_SECONDS,
            owners: Value::Null,
            leading: watch::Sender::new(false),
            seen: Observed::now(Value::Null),
        }
    }

    /// Replaces the identity's random part, so that a process that restarts resumes its lead
    /// without waiting.
    ///
    /// No two live processes with one host name may share a `seat`. An address that this one
    /// listens on will do.
    #[must_use]
    pub fn with_seat(mut self, seat: impl std::fmt::Display) -> Self {
        self.identity = format!("{}_{seat}", host_name());
        self
    }

    /// Sets how long the others wait for a leader that has died, which is 15 s by default.
    #[must_use]
    pub fn with_lease_seconds(mut self, seconds: u32) -> Self {
        self.seconds = seconds.max(1);
        self
    }

    /// Gives a Lease that it makes these `ownerReferences`.
    #[must_use]
    pub fn with_owners(mut self, owners: Value) -> Self {
        self.owners = owners;
        self
    }

    /// Whether this candidate leads, now and from now on.
    pub fn leadership(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    /// Takes the Lease when it is free and keeps it, and stands again after losing it. Dropping the
    /// future steps down.
    pub async fn run(&mut self) -> Infallible {
        let duration = Duration::from_secs(self.seconds.into());
        let term = duration * 2 / 3;
        let pause = duration * 2 / 15;
        let leading = StepDownOnDrop(self.leading.clone());

        let mut term_ends = None;
        let mut last_problem = None;
        loop {
            let started = Instant::now();
            let deadline = term_ends.unwrap_or(started + term);
            let outcome = match timeout_at(deadline, self.claim()).await {
                Ok(outcome) => outcome.map_err(|error| error.to_string()),
                Err(_) => Err("the API server did not answer in time".into()),
            };
            if let Ok(is_ours) = outcome {
                term_ends = is_ours.then_some(started + term);
            }

            // A lasting problem is logged once, and not at every try.
            let problem = outcome.err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!(lease = %self.lease, "cannot take or renew the Lease: {problem}");
            }
            last_problem = problem;

            term_ends = term_ends.filter(|end| Instant::now() < *end);
            let is_leader = term_ends.is_some();
            if leading.set(is_leader) {
                if is_leader {
                    tracing::info!(lease = %self.lease, identity = self.identity, "leading");
                } else {
                    tracing::warn!(lease = %self.lease, "no longer leading");
                }
            }

            // A leader must be awake when its term ends, to step down in time.
            let left = term_ends.map_or(pause, |end| end.saturating_duration_since(Instant::now()));
            sleep(pause.min(left)).await;
        }
    }

    /// Frees the Lease, so that another candidate need not wait for it to run out. Stop the
    /// leader's work first.
    pub async fn resign(self) {
        let limit = Duration::from_secs(self.seconds.into()) / 3;
        if !matches!(timeout(limit, self.release()).await, Ok(Ok(()))) {
            tracing::warn!(
                lease = %self.lease,
                "cannot free the Lease, so the next leader waits for it to run out"
            );
        }
    }

    async fn release(&self) -> Result<(), Error> {
        // The Lease is read anew, because a renewal may have been under way.
        let Some(mut lease) = self.api.get(&self.lease).await? else {
            return Ok(());
        };
        if lease.text(HOLDER) == self.identity {
            lease.remove(HOLDER);
            self.api.replace(&lease, "").await?;
        }
        Ok(())
    }

    /// Whether the Lease is ours after one more try. Every write is conditional on what was read.
    async fn claim(&mut self) -> Result<bool, Error> {
        // A leader renews without reading first, which saves a call each time.
        let was_ours = self.seen.lease.text(HOLDER) == self.identity;
        if was_ours && self.write(Some(self.seen.lease.clone())).await? {
            return Ok(true);
        }

        let stored = self.api.get(&self.lease).await?;
        // A Lease that was deleted counts as it was last seen: its holder does not know yet.
        if let Some(stored) = &stored
            && stored["spec"] != self.seen.lease["spec"]
        {
            self.seen = Observed::now(stored.clone());
        }

        let Observed { lease, since } = &self.seen;
        let seconds = lease.at(DURATION).as_u64().unwrap_or(self.seconds.into());
        let holder = lease.text(HOLDER);
        let is_held = !holder.is_empty() && holder != self.identity;
        if is_held && since.elapsed() < Duration::from_secs(seconds) {
            return Ok(false);
        }
        self.write(stored).await
    }

    /// Writes our name into `stored`, or into a new Lease. False if someone else has written first.
    async fn write(&mut self, stored: Option<Value>) -> Result<bool, Error> {
        let exists = stored.is_some();
        let mut lease = stored.unwrap_or_else(|| self.new_lease());
        self.sign(&mut lease);

        let written = if exists {
            self.api.replace(&lease, "").await
        } else {
            self.api.create(&lease).await
        };
        match written {
            Ok(written) => {
                self.seen = Observed::now(written);
                Ok(true)
            }
            Err(error) if error.code() == Some(409) => Ok(false),
            Err(error) if error.code() == Some(404) && exists => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn new_lease(&self) -> Value {
        json!({
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": {
                "namespace": self.lease.namespace,
                "name": self.lease.name,
                "ownerReferences": self.owners,
            },
        })
    }

    /// Makes `lease` say that we hold it, as of now.
    fn sign(&self, lease: &mut Value) {
        let now = format!("{:.6}", jiff::Timestamp::now());
        if lease.text(HOLDER) != self.identity {
            let transitions = lease.at(TRANSITIONS).as_i64().map_or(0, |count| count + 1);
            lease.set(TRANSITIONS, transitions);
            lease.set("spec.acquireTime", &*now);
            lease.set(HOLDER, &*self.identity);
        }
        lease.set("spec.renewTime", now);
        lease.set(DURATION, self.seconds);
    }
}

impl Observed {
    fn now(lease: Value) -> Self {
        Self {
            lease,
            since: Instant::now(),
        }
    }
}

/// Starts `work` each time that `leadership` is gained, and drops it when that is lost. Ends only
/// if `work` does.
pub async fn while_leading<F: Future>(
    mut leadership: watch::Receiver<bool>,
    mut work: impl FnMut() -> F,
) -> F::Output {
    loop {
        if leadership.wait_for(|is_leader| *is_leader).await.is_err() {
            return std::future::pending().await;
        }
        // Any change will do: a lead that was lost and regained unseen is a new one too.
        tokio::select! {
            biased;
            _ = leadership.changed() => {}
            output = work() => return output,
        }
    }
}

struct StepDownOnDrop(watch::Sender<bool>);

impl StepDownOnDrop {
    /// Returns whether that is a change. Only a change wakes the receivers.
    fn set(&self, is_leader: bool) -> bool {
        self.0
            .send_if_modified(|was| std::mem::replace(was, is_leader) != is_leader)
    }
}

impl Drop for StepDownOnDrop {
    fn drop(&mut self) {
        self.0.send_replace(false);
    }
}

/// In a pod, this is the pod's name.
fn host_name() -> String {
    let name =
        std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    name.map_or_else(|_| "localhost".into(), |name| name.trim().to_owned())
}
