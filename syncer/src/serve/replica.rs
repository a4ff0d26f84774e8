//! Who syncs. A syncer with an etcd of its own always does; replicas elect one.

use std::{sync::Arc, time::Duration};

use kubeveil_certs::CertificateAuthority;
use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::{Election, while_leading};
use kubeveil_proxy::Ops;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::role::{Leader, Role};
use crate::{
    Error, Names, Options,
    admission::Admission,
    context::Context,
    preflight::pairing,
    resources::SERVICES,
    store::{Note, Presence, Store},
    syncing::Syncing,
    tasks::why_ended,
};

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
        // Asked again, because a restore may have begun just before we entered.
        store.is_restored().await?;

        let role = Role::default();
        ops.register(
            "leader",
            "Whether this replica is the one that syncs",
            role.gauge.clone(),
        );
        Ok(Self {
            store,
            role,
            presence,
            stop: CancellationToken::new(),
            candidacy: TaskTracker::new(),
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

    /// Returns once this process syncs, or may serve beside the one that does. `ca` is for the
    /// webhook.
    pub(super) async fn start(
        &self,
        syncing: &Syncing,
        context: &Arc<Context>,
        ca: &CertificateAuthority,
        tasks: &mut JoinSet<Error>,
    ) -> Result<(), Error> {
        let leader = Leader {
            role: self.role.clone(),
            syncing: syncing.clone(),
            context: context.clone(),
            store: self.store.clone(),
            callbacks: syncing.serve_callbacks(context, ca, &self.store, tasks)?,
        };

        if self.store.external().is_none() {
            self.role.set(true);
            return leader.begin(tasks).await;
        }

        tasks.spawn(self.campaign(leader));
        let mut syncs = self.role.syncs.subscribe();
        tokio::select! {
            _ = async { syncs.wait_for(|syncs| *syncs).await.is_ok() } => Ok(()),
            () = self.follow(syncing, context) => Ok(()),
            Some(ended) = tasks.join_next() => Err(why_ended(ended)),
        }
    }

    /// Stands for election, and leads whenever it wins. It ends only if leading fails for good.
    fn campaign(&self, leader: Leader) -> impl Future<Output = Error> + use<> {
        let Context {
            names, host, owner, ..
        } = &*leader.context;
        let lease = names.on_host(format!("{}-leader", names.cluster));
        let mut election =
            Election::new(host.client(), lease).with_owners(owner.owner_references());
        let stop = self.stop.clone();
        // `resign` waits until this token is dropped.
        let candidacy = self.candidacy.token();

        async move {
            let leading = while_leading(election.leadership(), || leader.lead());
            let failure = tokio::select! {
                never = election.run() => match never {},
                failure = leading => Some(failure),
                () = stop.cancelled() => None,
            };
            election.resign().await;
            drop(candidacy);

            match failure {
                Some(failure) => failure,
                None => std::future::pending().await,
            }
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

        if syncing.first_switches.syncs(&SERVICES)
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
