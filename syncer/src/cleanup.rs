//! `kubeveil-syncer cleanup`: removes all that a virtual cluster has on the host.

use std::{collections::BTreeSet, time::Duration};

use kubeveil_controller::{Api, Json, Key, Resource, Scope};
use kubeveil_program::{Deletion, confirm_deletion};
use serde_json::Value;

use crate::{
    Error, Names,
    context::Side,
    error::Doing,
    kinds,
    names::markers,
    resources::{SECRETS, SERVICES},
    switches::Switch,
    syncing::{Holding, Record},
    target::Target,
};

const LEASES: Resource = Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases");

#[derive(clap::Args)]
pub(crate) struct Cleanup {
    #[command(flatten)]
    target: Target,
    /// Do not ask before deleting
    #[arg(long)]
    yes: bool,
    /// How long to wait for the objects to go
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Cleanup {
    pub(crate) async fn run(self) -> Result<(), Error> {
        let (host, names) = self.target.connect().await?;
        let record = Record::load(&host, &names).await?;
        let search = Search::new(&host, &names, &record);
        let deadline = tokio::time::Instant::now() + self.timeout;
        let mut copies = search.copies(true).await?;
        let own = search.own().await?;
        if copies.is_empty() && own.is_empty() {
            eprintln!(
                "The host has nothing of the virtual cluster {} in {}.",
                names.cluster, names.host_namespace
            );
            return Ok(());
        }
        let asked = tokio::time::Instant::now();
        confirm_deletion([copies.names(), own.names()].concat(), self.yes)
            .await
            .doing("clean up")?;
        let deadline = deadline + asked.elapsed();
        let remove = async |deletion: &Deletion| {
            let left = deadline.saturating_duration_since(tokio::time::Instant::now());
            let left = Duration::from_secs(left.as_secs() + 1);
            deletion
                .run(left, |remaining| eprintln!("waiting for {remaining}"))
                .await
                .doing("clean up")
        };
        // The record goes after the copies, so that an interrupted run still finds them.
        remove(&copies).await?;
        remove(&own).await?;
        // A syncer that was still running has made copies anew.
        copies = search.copies(false).await?;
        while !copies.is_empty() {
            if tokio::time::Instant::now() > deadline {
                return Err(Error::failed(
                    "clean up",
                    "copies keep coming back; stop the syncer first",
                ));
            }
            remove(&copies).await?;
            copies = search.copies(false).await?;
        }
        eprintln!("Done. The virtual cluster's data folder is yours to delete.");
        Ok(())
    }
}

struct Search<'a> {
    host: &'a Side,
    names: &'a Names,
    recorded: Vec<Resource>,
    resources: Vec<Resource>,
}

impl<'a> Search<'a> {
    /// Every built-in kind too: the record is gone once the Service is.
    fn new(host: &'a Side, names: &'a Names, record: &Record) -> Self {
        let copied = |holding: Holding| holding.copied().cloned();
        let recorded: Vec<_> = record
            .entries()
            .into_values()
            .flatten()
            .filter_map(copied)
            .collect();
        let built_in = Switch::all().flat_map(kinds::holdings).filter_map(copied);
        let others = built_in.filter(|resource| !recorded.contains(resource));
        Self {
            host,
            names,
            resources: recorded.iter().cloned().chain(others).collect(),
            recorded,
        }
    }

    async fn copies(&self, should_warn: bool) -> Result<Deletion, Error> {
        let names = self.names;
        let mut deletion = Deletion::default();
        let mut unseen = Vec::new();
        let mut uids = BTreeSet::new();
        for resource in &self.resources {
            let api = self.host.api(resource);
            let objects = match api
                .list_in(
                    &Scope::namespace(&names.host_namespace)
                        .with_labels(names.copies_selector(resource)),
                )
                .await
            {
                Err(error) if error.code() == Some(404) => continue,
                Err(error) if error.code() == Some(403) && !self.recorded.contains(resource) => {
                    unseen.push(&*resource.plural);
                    continue;
                }
                listed => listed.doing(format!("list the host's {}", resource.plural))?,
            };
            for object in objects
                .iter()
                .filter(|object| uids.insert(object.text("metadata.uid").to_owned()))
            {
                let is_secret = *resource == SECRETS
                    && (kinds::is_token_secret(names, object)
                        || !object.label(markers::RETURNED_BY).is_empty());
                if is_secret || names.origin(resource, object).is_some() {
                    deletion.add(&api, object);
                }
            }
        }
        if should_warn && self.recorded.is_empty() && !unseen.is_empty() {
            eprintln!("Not looked at, for lack of rights: {}", unseen.join(", "));
        }
        Ok(deletion)
    }

    /// The syncer's own objects, and the Service unless somebody else made it.
    async fn own(&self) -> Result<Deletion, Error> {
        let name = &self.names.cluster;
        let mut deletion = Deletion::default();
        let is_owned = |object: &Value| {
            let is_anchor = |owner: &Value| owner["kind"] == "Service" && owner["name"] == **name;
            object
                .items("metadata.ownerReferences")
                .iter()
                .any(is_anchor)
        };
        let secrets = self.host.api(&SECRETS);
        let mut owned = Vec::new();
        for secret in [
            format!("{name}-certs"),
            format!("vc-{name}"),
            Record::key(self.names).name,
        ] {
            owned.extend(
                read(&secrets, &self.names.on_host(secret))
                    .await?
                    .filter(is_owned),
            );
        }
        let services = self.host.api(&SERVICES);
        let service = read(&services, &self.names.on_host(name)).await?;
        if let Some(service) = service.filter(is_made_by_syncer) {
            deletion.add(&services, &service);
        }
        owned
            .iter()
            .for_each(|secret| deletion.add(&secrets, secret));

        let leases = self.host.api(&LEASES);
        match leases
            .get(&self.names.on_host(format!("{name}-leader")))
            .await
        {
            // A syncer without replicas has no rights on Leases, and makes none.
            Err(error) if error.code() == Some(403) => {}
            lease => lease
                .doing("read the host's Lease")?
                .iter()
                .for_each(|lease| deletion.add(&leases, lease)),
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
