//! Deleting objects, and waiting until they are really gone.

mod batch;
mod confirm;
mod remaining;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::try_join_all;
use kubeveil_controller::{Api, Error, Json, Key};
use serde_json::Value;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use self::batch::Batch;
pub use self::confirm::confirm_deletion;
pub use self::remaining::Remaining;
use self::remaining::Tracker;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Objects to delete together. Each is known by its UID, so a later object of its name is neither
/// deleted nor waited for, and a deletion that was interrupted can be run again.
///
/// It needs the rights to delete, list and watch.
///
/// ```no_run
/// # use std::time::Duration;
/// # use kubeveil_controller::Api;
/// # use kubeveil_program::{Deletion, confirm_deletion};
/// # async fn clean(pods: Api, yes: bool) -> Result<(), Box<dyn std::error::Error>> {
/// let mut deletion = Deletion::default();
/// for pod in pods.list("team-a").await? {
///     deletion.add(&pods, &pod);
/// }
/// confirm_deletion(deletion.names(), yes).await?;
/// deletion.run(Duration::from_secs(60), |remaining| eprintln!("waiting for {remaining}")).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Default)]
pub struct Deletion {
    targets: Vec<Target>,
}

#[derive(Debug)]
struct Target {
    api: Api,
    key: Key,
    uid: String,
    /// False for one that goes as a consequence of another's deletion.
    is_ours_to_delete: bool,
}

/// Why objects are not gone.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeletionError {
    /// The API server refused to delete or to show an object. Usually the caller lacks a right.
    #[error("cannot {action}: {cause}")]
    Refused {
        /// What was tried, and on what.
        action: String,
        /// The server's answer.
        cause: Error,
    },
    /// The deadline has passed, usually because a finalizer holds an object. The deletion goes on
    /// in the cluster.
    #[error("gave up after {} s of waiting for {remaining:#}", limit.as_secs())]
    Deadline {
        /// How long was waited.
        limit: Duration,
        /// What is left, and what holds it.
        remaining: Remaining,
    },
    /// The user did not give `--yes`, and there is no terminal to ask on.
    #[error("nothing was deleted; to go ahead, run this again with --yes")]
    Unconfirmed,
    /// The user answered no.
    #[error("nothing was deleted")]
    Declined,
}

impl Deletion {
    /// The deletion of one object, as it was read from `api`.
    pub fn of(api: &Api, object: &Value) -> Self {
        let mut deletion = Self::default();
        deletion.add(api, object);
        deletion
    }

    /// Adds an object, as it was read from `api`.
    pub fn add(&mut self, api: &Api, object: &Value) {
        self.targets.push(Target::new(api, object, true));
    }

    /// Adds an object that something else will delete. It is only waited for, and named if it
    /// stays.
    pub fn add_dependent(&mut self, api: &Api, object: &Value) {
        self.targets.push(Target::new(api, object, false));
    }

    /// Whether there is nothing to delete or wait for.
    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Each object's kind and name, such as `Pod team-a/web`.
    pub fn names(&self) -> Vec<String> {
        self.targets.iter().map(Target::name).collect()
    }

    /// Deletes the objects, in no set order, and returns when all are gone. Failed connections and
    /// broken watches are tried again until `limit`. `progress` is told what remains whenever that
    /// has changed, at most once a second.
    pub async fn run(
        &self,
        limit: Duration,
        progress: impl FnMut(&Remaining),
    ) -> Result<(), DeletionError> {
        let tracker = Tracker::new(&self.targets);
        let batches = self.batches(&tracker);
        let removal = timeout(limit, try_join_all(batches.iter().map(Batch::remove)));

        let outcome = tokio::select! {
            outcome = removal => outcome,
            never = report_progress(&tracker, progress) => match never {},
        };
        match outcome {
            Ok(outcome) => outcome.map(drop),
            Err(_) => Err(DeletionError::Deadline {
                limit,
                remaining: tracker.remaining(),
            }),
        }
    }

    /// One watch serves all objects of a resource in one namespace.
    fn batches<'a>(&'a self, tracker: &'a Tracker) -> Vec<Batch<'a>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for target in &self.targets {
            let resource = target.api.resource();
            let collection = (
                &resource.api_version,
                &resource.plural,
                &target.key.namespace,
            );
            groups.entry(collection).or_default().push(target);
        }
        groups
            .into_values()
            .filter_map(|targets| Batch::new(targets, tracker))
            .collect()
    }
}

impl Target {
    fn new(api: &Api, object: &Value, is_ours_to_delete: bool) -> Self {
        Self {
            api: api.clone(),
            key: Key::of(object),
            uid: object.uid().to_owned(),
            is_ours_to_delete,
        }
    }

    fn name(&self) -> String {
        format!("{} {}", self.api.resource().kind, self.key)
    }
}

async fn report_progress(tracker: &Tracker, mut progress: impl FnMut(&Remaining)) -> Infallible {
    let mut ticks = interval_at(Instant::now() + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut shown = String::new();
    loop {
        ticks.tick().await;
        let remaining = tracker.remaining();
        if remaining.count() > 0 && remaining.to_string() != shown {
            shown = remaining.to_string();
            progress(&remaining);
        }
    }
}
