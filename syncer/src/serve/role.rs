//! Whether this process leads, and what it does while it does.

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    Error,
    context::Context,
    store::Store,
    syncing::{Callbacks, Syncing},
    tasks::why_ended,
};

const TAKEOVER_ATTEMPTS: usize = 5;
const TAKEOVER_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct Role {
    pub(super) leads: watch::Sender<bool>,
    /// Whether it leads, and has found that the data fits the host. Until then a plugin's
    /// controller could take another data folder's host objects for orphans.
    pub(super) writes: watch::Sender<bool>,
    /// Whether it leads, and its modules have started.
    pub(super) syncs: watch::Sender<bool>,
    pub(super) gauge: Gauge,
}

impl Role {
    pub(super) fn set(&self, leads: bool) {
        self.gauge.set(leads.into());
        self.leads.send_replace(leads);
        self.writes.send_replace(false);
        self.syncs.send_replace(false);
    }
}

/// All that this process needs in order to sync.
pub(super) struct Leader {
    pub(super) role: Role,
    pub(super) syncing: Syncing,
    pub(super) context: Arc<Context>,
    pub(super) store: Store,
    pub(super) callbacks: Callbacks,
}

impl Leader {
    /// Syncs until it is dropped, or fails for good.
    pub(super) async fn lead(&self) -> Error {
        self.role.set(true);
        // A lost election drops this future, and the role must end with it.
        let _term = Term(&self.role);

        let mut tasks = JoinSet::new();
        for attempt in 1.. {
            match self.begin(&mut tasks).await {
                Ok(()) => break,
                // What ended the last leader's term may trouble this one's start too.
                Err(error @ Error::Failed { .. }) if attempt < TAKEOVER_ATTEMPTS => {
                    tracing::warn!("{error}; this will be tried again");
                }
                Err(error) => return error,
            }
            sleep(TAKEOVER_PAUSE).await;
        }
        self.role.syncs.send_replace(true);

        let Some(ended) = tasks.join_next().await else {
            return std::future::pending().await;
        };
        why_ended(ended)
    }

    /// Checks that the data fits the host, and starts the modules in `tasks`.
    pub(super) async fn begin(&self, tasks: &mut JoinSet<Error>) -> Result<(), Error> {
        let Self {
            role,
            syncing,
            context,
            store,
            callbacks,
        } = self;
        let inventory = syncing.pair(context, store).await?;
        role.writes.send_replace(true);
        syncing
            .start(context, store, inventory, callbacks, tasks)
            .await
    }
}

/// Ends the leader's role when it is dropped.
struct Term<'a>(&'a Role);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}
