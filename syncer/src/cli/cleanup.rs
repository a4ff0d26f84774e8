//! `kubeveil-syncer cleanup`: removes all that a virtual cluster has on the host.

use std::{collections::BTreeSet, time::Duration};

use kubeveil_controller::{Api, Json, Key, Resource};
use kubeveil_program::{Deletion, confirm_deletion};
use serde_json::Value;
use tokio::time::Instant;

use super::target::Target;
use crate::{
    Error, Names,
    context::Cluster,
    error::Doing,
    kinds::{self, ManagedObjects},
    names::markers,
    resources::{CLAIMS, SECRETS, SERVICES, VOLUMES, paths},
    syncing::Inventory,
};

const ACTION: &str = "clean up";
const LEASES: Resource = Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases");

#[derive(clap::Args)]
pub(crate) struct Cleanup {
    #[command(flatten)]
    target: Target,
    /// Do not ask before deleting
    #[arg(long)]
    yes: bool,
    /// How long to wait for the objects to go
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "5m",
        value_parser = humantime::parse_duration
    )]
    timeout: Duration,
}

impl Cleanup {
    pub(crate) async fn run(self) -> Result<(), Error> {
        let (host, names) = self.target.connect().await?;
        let search = Search::new(&host, &names, true).await?;
        let deadline = Instant::now() + self.timeout;

        let copies = search.copies(true).await?;
        let own = search.own().await?;
        if copies.is_empty() && own.is_empty() {
            eprintln!(
                "The host has nothing of the virtual cluster {} in {}.",
                names.cluster, names.host_namespace
            );
            return Ok(());
        }

        // The time that a person takes to answer does not count.
        let asked = Instant::now();
        confirm_deletion([copies.names(), own.names()].concat(), self.yes)
            .await
            .doing(ACTION)?;
        let deadline = deadline + asked.elapsed();

        // The inventory goes after the copies, so that an interrupted run still finds them.
        remove(&copies, deadline).await?;
        remove(&own, deadline).await?;
        search
            .remove_copies(deadline.saturating_duration_since(Instant::now()))
            .await?;
        eprintln!("Done. The virtual cluster's data folder is yours to delete.");
        Ok(())
    }
}

async fn remove(deletion: &Deletion, deadline: Instant) -> Result<(), Error> {
    let left = deadline.saturating_duration_since(Instant::now());
    let whole_seconds = Duration::from_secs(left.as_secs() + 1);
    let progress = |remaining: &_| eprintln!("waiting for {remaining}");
    deletion.run(whole_seconds, progress).await.doing(ACTION)
}

/// Finds what a virtual cluster has on the host.
pub(super) struct Search<'a> {
    host: &'a Cluster,
    names: &'a Names,
    recorded: Vec<Resource>,
    resources: Vec<Resource>,
}

impl<'a> Search<'a> {
    /// Searches every built-in kind too, because the inventory is gone once the Service is.
    pub(super) async fn new(
        host: &'a Cluster,
        names: &'a Names,
        with_storage: bool,
    ) -> Result<Self, Error> {
        let entries = Inventory::load(host, names).await?.entries();
        let recorded: Vec<_> = entries
            .values()
            .flatten()
            .filter_map(ManagedObjects::copied)
            .cloned()
            .collect();

        let mut resources = recorded.clone();
        let built_in = kinds::ALL.iter().flat_map(|kind| kind.manages);
        for resource in built_in.filter_map(ManagedObjects::copied) {
            if !recorded.contains(resource) {
                resources.push(resource.clone());
            }
        }

        resources.retain(|resource| with_storage || ![CLAIMS, VOLUMES].contains(resource));
        Ok(Self {
            host,
            names,
            recorded,
            resources,
        })
    }

    /// Removes the copies, also those that a syncer which was still running has made anew.
    pub(super) async fn remove_copies(&self, limit: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + limit;
        loop {
            let copies = self.copies(false).await?;
            if copies.is_empty() {
                return Ok(());
            }
            if Instant::now() > deadline {
                let problem = "copies keep coming back; stop the syncer first";
                return Err(Error::failed(ACTION, problem));
            }
            remove(&copies, deadline).await?;
        }
    }

    pub(super) async fn copies(&self, should_warn: bool) -> Result<Deletion, Error> {
        let mut deletion = Deletion::default();
        let mut unseen = Vec::new();
        // The inventory may have one resource at several versions.
        let mut uids = BTreeSet::new();

        for resource in &self.resources {
            let objects = match self.host.list_copies(self.names, resource).await {
                Err(error) if error.code() == Some(404) => continue,
                Err(error) if error.code() == Some(403) && !self.recorded.contains(resource) => {
                    unseen.push(&*resource.plural);
                    continue;
                }
                listed => listed.doing(format!("list the host's {}", resource.plural))?,
            };

            let api = self.host.api(resource);
            for object in &objects {
                if uids.insert(object.uid().to_owned()) && self.is_ours(resource, object) {
                    deletion.add(&api, object);
                }
            }
        }

        if should_warn && self.recorded.is_empty() && !unseen.is_empty() {
            eprintln!("Not looked at, for lack of rights: {}", unseen.join(", "));
        }
        Ok(deletion)
    }

    /// Whether an object with our label is a copy, a pod's tokens, or a Secret that came back.
    fn is_ours(&self, resource: &Resource, object: &Value) -> bool {
        let is_returned = !object.label(markers::RETURNED_BY).is_empty();
        let is_own_secret =
            *resource == SECRETS && (is_returned || self.names.is_token_secret(object));
        is_own_secret || self.names.origin(resource, object).is_some()
    }

    /// The syncer's own objects, and the Service unless somebody else made it.
    pub(super) async fn own(&self) -> Result<Deletion, Error> {
        let name = &self.names.cluster;
        let mut deletion = Deletion::default();

        let services = self.host.api(&SERVICES);
        let service = read(&services, &self.names.on_host(name)).await?;
        if let Some(service) = service.filter(is_made_by_syncer) {
            deletion.add(&services, &service);
        }

        let secrets = self.host.api(&SECRETS);
        let keys = [
            self.names.on_host(format!("{name}-certs")),
            self.names.on_host(format!("vc-{name}")),
            Inventory::key(self.names),
        ];

        for key in keys {
            if let Some(secret) = read(&secrets, &key).await?
                && is_owned_by_service(&secret, name)
            {
                deletion.add(&secrets, &secret);
            }
        }

        let leases = self.host.api(&LEASES);
        match leases
            .get(&self.names.on_host(format!("{name}-leader")))
            .await
        {
            Ok(Some(lease)) => deletion.add(&leases, &lease),
            Ok(None) => {}
            // A syncer without replicas has no rights on Leases, and makes none.
            Err(error) if error.code() == Some(403) => {}
            Err(error) => return Err(Error::failed("read the host's Lease", error)),
        }
        Ok(deletion)
    }
}

async fn read(api: &Api, key: &Key) -> Result<Option<Value>, Error> {
    api.get(key)
        .await
        .doing(format!("read the host {} {key}", api.resource().kind))
}

/// The API server has noted who created it.
fn is_made_by_syncer(service: &Value) -> bool {
    service
        .items("metadata.managedFields")
        .iter()
        .any(|entry| entry["manager"] == "kubeveil-syncer")
}

fn is_owned_by_service(object: &Value, name: &str) -> bool {
    let owners = object.items(paths::OWNER_REFERENCES);
    owners
        .iter()
        .any(|owner| owner["kind"] == "Service" && owner["name"] == name)
}
