//! A backup that was read whole and found sound, sorted into the stages of its restore.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use super::format::{Header, Reader, Record};
use super::kind::{Kind, Stage, owners};

pub(super) struct Contents {
    pub(super) header: Header,
    pub(super) stages: BTreeMap<Stage, Spool>,
    /// The namespaces that had the starter policy.
    pub(super) with_starter: BTreeSet<String>,
    /// The UIDs of what was being deleted, and of all that would have gone with it.
    pub(super) deleted: BTreeSet<String>,
}

/// Objects in a private file with no name, so that nothing is left of it however the process ends.
pub(super) struct Spool(BufWriter<File>);

impl Contents {
    /// `skipped` are the values of `--skip`.
    pub(super) fn read(input: impl Read, skipped: &[String]) -> Result<Self> {
        let (mut reader, header) = Reader::new(input)?;
        for what in skipped {
            let resource = what.split('/').next().unwrap_or_default();
            ensure!(
                header
                    .resources
                    .iter()
                    .any(|kind| is_called(kind, resource)),
                "--skip names {resource:?}, which is none of its resources; give a plural, such as ingresses"
            );
        }

        let mut contents = Self {
            header,
            stages: BTreeMap::new(),
            with_starter: BTreeSet::new(),
            deleted: BTreeSet::new(),
        };
        while let Some(record) = reader.next()? {
            match record {
                Record::Object(object) => contents.add(&object, skipped)?,
                Record::Deleted(uid) => drop(contents.deleted.insert(uid)),
                Record::End(_) => {}
            }
        }
        contents.follow_deletions()?;
        Ok(contents)
    }

    fn add(&mut self, object: &Value, skipped: &[String]) -> Result<()> {
        let kind = kind_of(&self.header, object)?;
        let stage = kind.stage(object);
        if stage == Stage::StarterPolicies {
            self.with_starter.insert(object.namespace().into());
        }
        if skipped.iter().any(|what| is_skipped(kind, object, what)) {
            return Ok(());
        }

        let spool = match self.stages.remove(&stage) {
            Some(spool) => spool,
            None => Spool::new()?,
        };
        self.stages.entry(stage).or_insert(spool).push(object)
    }

    /// Adds what the garbage collector would have taken next, until there is no more of it.
    fn follow_deletions(&mut self) -> Result<()> {
        let mut followed = 0;
        while followed < self.deleted.len() {
            followed = self.deleted.len();
            for spool in self.stages.values_mut() {
                for object in spool.objects()? {
                    let object = object?;
                    let is_deleted = |owner: &Value| self.deleted.contains(owner.text("uid"));
                    if !owners(&object).is_empty() && owners(&object).iter().all(is_deleted) {
                        self.deleted.insert(object.uid().into());
                    }
                }
            }
        }
        Ok(())
    }
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self(BufWriter::new(file)))
    }

    pub(super) fn push(&mut self, object: &Value) -> Result<()> {
        serde_json::to_writer(&mut self.0, object)
            .context("cannot write a temporary file; check $TMPDIR")
    }

    pub(super) fn objects(
        &mut self,
    ) -> io::Result<impl Iterator<Item = serde_json::Result<Value>>> {
        self.0.flush()?;
        self.0.rewind()?;
        Ok(serde_json::Deserializer::from_reader(BufReader::new(self.0.get_ref())).into_iter())
    }
}

/// The resource of one of the backup's objects.
pub(super) fn kind_of<'a>(header: &'a Header, object: &Value) -> Result<&'a Resource> {
    let kind = header
        .resources
        .iter()
        .find(|kind| kind.is_kind_of(object) && kind.namespaced != object.namespace().is_empty());
    let kind = kind.filter(|_| !object.name().is_empty());
    kind.context("it is damaged (an object has no name, or is of none of its resources)")
}

fn is_called(kind: &Resource, name: &str) -> bool {
    kind.plural == name || kind.qualified() == name
}

/// A namespace takes its objects along.
fn is_skipped(kind: &Resource, object: &Value, what: &str) -> bool {
    match what.split_once('/') {
        None => is_called(kind, what),
        Some(("namespaces", name)) if object.namespace() == name => true,
        Some((resource, key)) => {
            is_called(kind, resource) && kubeveil_controller::Key::of(object).to_string() == key
        }
    }
}
