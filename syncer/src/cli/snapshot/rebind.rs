//! Gives a snapshot's claims their retained volumes again. That needs rights on volumes, which no
//! syncer has.

use std::{io, path::PathBuf, time::Duration};

use kubeveil_controller::{Api, Json, Key};
use kubeveil_program::archive;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{format::Reader, objects};
use crate::{
    Error, Names,
    cli::target::HostFlags,
    engine::metadata,
    error::Doing,
    kinds::{claims::BOUND_BY_CONTROLLER, volumes::claim_of},
    resources::{CLAIMS, VOLUMES, paths},
};

const UID: &str = "spec.claimRef.uid";

/// The host's binder looks at a waiting claim every 15 seconds.
const BINDING_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Rebind {
    /// The snapshot, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    host: HostFlags,
}

struct Host {
    names: Names,
    claims: Api,
    volumes: Api,
}

/// What became of one claim.
enum Outcome {
    /// Its volume is reserved for it.
    Given,
    /// It gets no volume, for this reason.
    Skipped(String),
}

impl Rebind {
    pub(super) async fn run(self) -> Result<(), Error> {
        let (names, originals) = self.read().doing(format!("read {}", self.file.display()))?;
        let cluster = self.host.connect().await?;
        let host = Host {
            names,
            claims: cluster.api(&CLAIMS),
            volumes: cluster.api(&VOLUMES),
        };

        let mut given = Vec::new();
        for original in &originals {
            let key = Key::of(original);
            let outcome = host.rebind(original).await;
            match outcome.doing(format!("bind the claim {key} again"))? {
                Outcome::Given => given.push(key),
                Outcome::Skipped(why) => eprintln!("The claim {key} gets no volume: {why}."),
            }
        }

        for key in &given {
            let late = |_| Error::Timeout {
                what: format!("the host to bind the claim {key}"),
                limit: BINDING_LIMIT,
            };
            timeout(BINDING_LIMIT, host.bound(key))
                .await
                .map_err(late)?
                .doing(format!("read the claim {key}"))?;
        }

        eprintln!(
            "{} of the snapshot's {} bound claims have their volumes.",
            given.len(),
            originals.len()
        );
        Ok(())
    }

    fn read(&self) -> io::Result<(Names, Vec<Value>)> {
        let (mut reader, header) = Reader::new(archive::input(&self.file)?)?;
        let mut originals = Vec::new();
        while let Some(entry) = reader.next()? {
            originals.extend(objects::bound(&entry)?);
        }
        Ok((Names::new(header.name, header.namespace), originals))
    }
}

impl Host {
    /// The volume is never free in between, and a run that was cut off can be repeated.
    async fn rebind(&self, original: &Value) -> Result<Outcome, kubeveil_controller::Error> {
        let skip = |why: String| Ok(Outcome::Skipped(why));
        let key = Key::of(original);
        let host_key = self.names.host_key(&key);
        let existing = self.claims.get(&host_key).await?;
        if let Some(claim) = &existing
            && self.names.origin(&CLAIMS, claim) != Some(key)
        {
            return skip(format!("the host has another claim {host_key}"));
        }

        let name = original.text(paths::VOLUME_NAME);
        let Some(mut volume) = self.former_volume(name, &host_key).await? else {
            return skip(format!(
                "the host has no volume {name} that was this claim's"
            ));
        };

        if let Some(claim) = &existing
            && claim.at(paths::UID) == volume.at(UID)
        {
            return Ok(Outcome::Given);
        }
        let is_retained = volume.text(paths::RECLAIM_POLICY) == "Retain";
        if volume.text(paths::PHASE) != "Released" || !is_retained {
            return skip(format!("the volume {name} is not Released and retained"));
        }

        let claim = match existing {
            Some(claim) if claim.at(paths::VOLUME_NAME) == volume.at(paths::NAME) => claim,
            Some(_) => return skip(format!("the host's claim {host_key} is for another volume")),
            None => self.claims.create(&self.copy(original, &volume)).await?,
        };
        volume.set(UID, claim.uid());
        volume.remove("spec.claimRef.resourceVersion");
        self.volumes.replace(&volume, "").await?;
        Ok(Outcome::Given)
    }

    /// The volume of this name, if it was bound to `claim`. The tenant can write any name into its
    /// claim, but only the host writes a volume's `claimRef`.
    async fn former_volume(
        &self,
        name: &str,
        claim: &Key,
    ) -> Result<Option<Value>, kubeveil_controller::Error> {
        for name in [name.to_owned(), self.names.cluster_scoped(name)] {
            if let Some(volume) = self.volumes.get(&Key::cluster(name)).await?
                && claim_of(&volume) == *claim
            {
                return Ok(Some(volume));
            }
        }
        Ok(None)
    }

    /// The syncer adds the labels and annotations.
    fn copy(&self, original: &Value, volume: &Value) -> Value {
        let Key { namespace, name } = self.names.host_key(&Key::of(original));
        let mut copy = json!({
            "metadata": {
                "namespace": namespace,
                "name": name,
                "annotations": {BOUND_BY_CONTROLLER: "yes"},
            },
            "spec": original["spec"],
        });

        copy.set(paths::VOLUME_NAME, volume.name());
        copy.set(
            paths::STORAGE_CLASS_NAME,
            volume.text(paths::STORAGE_CLASS_NAME),
        );
        for path in [paths::VOLUME_MODE, paths::VOLUME_ATTRIBUTES_CLASS_NAME] {
            copy.set(path, volume.at(path).clone());
        }
        metadata::mark(&self.names, &CLAIMS, original, &mut copy);
        copy
    }

    async fn bound(&self, key: &Key) -> Result<(), kubeveil_controller::Error> {
        let host_key = self.names.host_key(key);
        while self
            .claims
            .get(&host_key)
            .await?
            .is_none_or(|claim| claim.text(paths::PHASE) != "Bound")
        {
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }
}
