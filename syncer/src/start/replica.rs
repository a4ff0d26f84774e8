//! Who syncs. A syncer with an etcd of its own always does; replicas elect one.

use std::{sync::Arc, time::Duration};

use kubeveil_certs::CertificateAuthority;
use kubeveil_control_plane::{Builder, KubernetesVersion};
use kubeveil_controller::{Election, while_leading};
use kubeveil_proxy::Ops;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::pairing;
use crate::{
    Error, Names, Options,
    admission::Admission,
    context::Context,
    error::Doing,
    store::{Note, Presence, Store},
    switches::Switch,
    syncing::Syncing,
};

const TAKEOVER_ATTEMPTS: usize = 5;
const TAKEOVER_PAUSE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A tenant's own broken webhook can hide ours, and the tenant needs the API to mend that.
const ADMISSION_LIMIT: Duration = Duration::from_secs(30);

/// This process, as one of those that use a store.
pub(super) struct Replica {
    pub(super) store: Store,
    role: Role,
    presence: Option<Presence>,
    stop: CancellationToken,
    candidacy: TaskTracker,
}

#[derive(Clone, Default)]
struct Role {
    leads: watch::Sender<bool>,
    /// Whether it leads, and has found that the data fits the host. Until then a plugin's
    /// controller could take another data folder's host objects for orphans.
    writes: watch::Sender<bool>,
    /// Whether it leads, and its modules have started.
    syncs: watch::Sender<bool>,
    gauge: Gauge,
}

/// A time as the leader.
struct Term<'a>(&'a Role);

impl Replica {
    /// Refuses another cluster's data, and half-restored data. From here on, no restore begins in
    /// an external etcd.
    pub(super) async fn new(options: &Options, names: &Names, ops: &Ops) -> Result<Self, Error> {
        Store::Folder(options.data_dir.clone())
            .check_owner(names)
            .await?;
        let store = Store::new(&options.data_dir, &options.etcd, names)?;
        let mut presence = None;
        if let Some(external) = store.external() {
            store.check_owner(names).await?;
            store.is_restored().await?;
            presence = Some(external.enter().await?);
        }
        store.is_restored().await?;
        let (role, stop, candidacy) = <(Role, _, _)>::default();
        ops.register(
            "leader",
            "Whether this replica is the one that syncs",
            role.gauge.clone(),
        );
        Ok(Self {
            store,
            role,
            presence,
            stop,
            candidacy,
        })
    }

    /// What plugins are told.
    pub(super) fn leadership(&self) -> watch::Receiver<bool> {
        self.role.writes.subscribe()
    }

    /// Marks the data as this cluster's, and fetches the keys that a restore has left in an
    /// external etcd.
    pub(super) async fn claim_data(
        &self,
        options: &Options,
        names: &Names,
        version: KubernetesVersion,
    ) -> Result<(), Error> {
        let folder = Store::Folder(options.data_dir.clone());
        folder.record_owner(names).await?;
        if self.store.external().is_some() {
            self.store.record_owner(names).await?;
            self.store.record_version(version).await?;
            for note in Note::CREDENTIALS {
                if let Some(text) = self.store.read(note).await? {
                    folder.write(note, Some(&text)).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn configure(&self, control_plane: Builder) -> Builder {
        match self.store.external() {
            Some(external) => control_plane.external_etcd(&external.access),
            None => control_plane,
        }
    }

    /// Returns once this process syncs, or may serve beside the one that does. `ca` is for the
    /// webhook.
    pub(super) async fn start(
        &self,
        syncing: &Syncing,
        context: &Arc<Context>,
        ca: &CertificateAuthority,
        host: kube::Client,
        tasks: &mut JoinSet<Error>,
    ) -> Result<(), Error> {
        let admission = syncing.admit(context, ca, &self.store, tasks)?;
        if self.store.external().is_none() {
            self.role.set(true);
            return self
                .role
                .begin(syncing, context, &self.store, &admission, tasks)
                .await;
        }
        let lease = context
            .names
            .on_host(format!("{}-leader", context.names.cluster));
        let mut election =
            Election::new(host, lease).with_owners(context.anchor.owner_references());
        let work = (syncing.clone(), context.clone(), self.store.clone());
        let role = self.role.clone();
        let stop = self.stop.clone();
        let candidacy = self.candidacy.token();
        tasks.spawn(async move {
            let (syncing, context, store) = &work;
            let leading = while_leading(election.leadership(), || {
                lead(&role, syncing, context, store, &admission)
            });
            let failure = tokio::select! {
                never = election.run() => match never {},
                failure = leading => Some(failure),
                () = stop.cancelled() => None,
            };
            election.resign().await;
            drop(candidacy);
            let Some(failure) = failure else {
                return std::future::pending().await;
            };
            failure
        });
        let mut syncs = self.role.syncs.subscribe();
        tokio::select! {
            _ = async { syncs.wait_for(|syncs| *syncs).await.is_ok() } => Ok(()),
            () = self.follow(syncing, context) => Ok(()),
            Some(ended) = tasks.join_next() => Err(ended.doing("keep a task running")?),
        }
    }

    /// Waits until another replica has found that the data fits the host, and has registered the
    /// webhook.
    async fn follow(&self, syncing: &Syncing, context: &Context) {
        loop {
            sleep(LOOK_EVERY).await;
            match pairing::is_confirmed(context, &self.store).await {
                Ok(true) if !*self.role.leads.borrow() => break,
                Ok(_) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        }
        if syncing.first_switches.has(Switch::Services)
            && timeout(ADMISSION_LIMIT, Admission::in_use(context))
                .await
                .is_err()
        {
            tracing::warn!(
                "going on, though the API server does not call the webhook of Services yet"
            );
        }
    }

    /// Stops syncing and frees the Lease, so that another replica takes over while this one drains.
    pub(super) fn step_down(&self) {
        self.stop.cancel();
    }

    /// Waits until the Lease is free. The tasks must still be running.
    pub(super) async fn resign(&self) {
        self.step_down();
        self.candidacy.close();
        self.candidacy.wait().await;
    }

    /// Frees the data, once the control plane has stopped.
    pub(super) async fn leave(self) {
        if let Some(presence) = self.presence {
            presence.leave().await;
        }
    }
}

/// Syncs until it is dropped, or fails for good.
async fn lead(
    role: &Role,
    syncing: &Syncing,
    context: &Arc<Context>,
    store: &Store,
    admission: &Admission,
) -> Error {
    role.set(true);
    let _term = Term(role);
    let mut tasks = JoinSet::new();
    for attempt in 1.. {
        match role
            .begin(syncing, context, store, admission, &mut tasks)
            .await
        {
            Ok(()) => break,
            // What ended the last leader's term may trouble this one's start too.
            Err(error @ Error::Failed { .. }) if attempt < TAKEOVER_ATTEMPTS => {
                tracing::warn!("{error}; this will be tried again");
            }
            Err(error) => return error,
        }
        sleep(TAKEOVER_PAUSE).await;
    }
    role.syncs.send_replace(true);
    let Some(ended) = tasks.join_next().await else {
        return std::future::pending().await;
    };
    ended.unwrap_or_else(|panic| Error::failed("keep a task running", panic))
}

impl Role {
    fn set(&self, leads: bool) {
        self.gauge.set(leads.into());
        self.leads.send_replace(leads);
        self.writes.send_replace(false);
        self.syncs.send_replace(false);
    }

    async fn begin(
        &self,
        syncing: &Syncing,
        context: &Arc<Context>,
        store: &Store,
        admission: &Admission,
        tasks: &mut JoinSet<Error>,
    ) -> Result<(), Error> {
        let record = syncing.pair(context, store).await?;
        self.writes.send_replace(true);
        syncing
            .start(context, store, record, admission, tasks)
            .await
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}
