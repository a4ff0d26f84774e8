//! Picks the paths and the schemas that one tenant sees, in any encoding.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kubeveil_proxy::Status;

use super::renaming::reversed;
use crate::api::discovery::audience::{Audience, Group};
use crate::model::api_groups::owner_of_group;
use crate::model::schema::Way;

/// The schemas of Kubernetes' own kinds, which tell nothing of this host.
const KUBERNETES: [&str; 4] = [
    "io.k8s.api.",
    "io.k8s.apiextensions-apiserver.",
    "io.k8s.apimachinery.",
    "io.k8s.kube-aggregator.",
];

/// A path or a schema, still encoded.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) encoded: Bytes,
    /// The tenant's name for its group, if that is one of its own.
    pub(super) own_group: Option<String>,
}

pub(super) struct Selection {
    pub(super) audience: Audience,
    paths: Vec<Entry>,
    schemas: Vec<Entry>,
    /// The paths of shared resources, by group and plural. Only the namespaced ones will be shown.
    shared_paths: BTreeMap<(String, String), Vec<Entry>>,
    /// The host's other schemas. One is shown if something that is shown refers to it.
    undecided: BTreeMap<String, Entry>,
    /// The size of all that is held.
    pub(super) bytes: usize,
}

impl Selection {
    pub(super) fn new(audience: Audience) -> Self {
        Self {
            audience,
            paths: Vec::new(),
            schemas: Vec::new(),
            shared_paths: BTreeMap::new(),
            undecided: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub(super) fn offer_path(&mut self, name: &str, encoded: &[u8]) -> Result<(), Status> {
        let segments = name
            .split('/')
            .filter(|segment| !matches!(*segment, "" | "watch"));
        let segments = Vec::from_iter(segments);
        let ["apis", group, rest @ ..] = &segments[..] else {
            let entry = self.entry(name, encoded, None);
            self.paths.push(entry);
            return Ok(());
        };

        let plural = match rest {
            [_, "namespaces", "{namespace}", plural, ..] | [_, plural, ..] => Some(*plural),
            _ => None,
        };
        let own_group = match (
            self.audience.sees(group, rest.first().unwrap_or(&""))?,
            plural,
        ) {
            (Group::Hidden, _) => return Ok(()),
            (Group::Shared, Some(plural)) => {
                if self.audience.schema().way(group, plural)? == Some(Way::Forwarded) {
                    let entry = self.entry(name, encoded, None);
                    self.shared_paths
                        .entry(((*group).into(), plural.into()))
                        .or_default()
                        .push(entry);
                }
                return Ok(());
            }
            (Group::Own(own), _) => Some(own),
            (Group::Kubernetes | Group::Shared, _) => None,
        };
        let entry = self.entry(name, encoded, own_group);
        self.paths.push(entry);
        Ok(())
    }

    /// A CRD's schemas are named `REVERSED-GROUP.VERSION.KIND`.
    pub(super) fn offer_schema(&mut self, name: &str, encoded: &[u8]) -> Result<(), Status> {
        let mut parts = name.rsplitn(3, '.').skip(1);
        let version = parts.next().unwrap_or_default();
        let group = reversed(parts.next().unwrap_or_default());

        // First, since a tenant's group can end like one of Kubernetes' own.
        if owner_of_group(&group).is_some() {
            if let Group::Own(own) = self.audience.sees(&group, version)? {
                let entry = self.entry(name, encoded, Some(own));
                self.schemas.push(entry);
            }
        } else if KUBERNETES.iter().any(|prefix| name.starts_with(prefix)) {
            let entry = self.entry(name, encoded, None);
            self.schemas.push(entry);
        } else {
            let entry = self.entry(name, encoded, None);
            self.undecided.insert(name.into(), entry);
        }
        Ok(())
    }

    /// The paths and the schemas. `references` gives the names of the schemas that an entry refers to.
    pub(super) fn finish(mut self, references: impl Fn(&[u8]) -> Vec<String>) -> [Vec<Entry>; 2] {
        let is_namespaced =
            |paths: &Vec<Entry>| paths.iter().any(|path| path.name.contains("/{namespace}/"));
        self.paths.extend(
            self.shared_paths
                .into_values()
                .filter(is_namespaced)
                .flatten(),
        );

        let shown = self.paths.iter().chain(&self.schemas);
        let mut wanted: BTreeSet<_> = shown.flat_map(|entry| references(&entry.encoded)).collect();
        while let Some(name) = wanted.pop_first() {
            if let Some(schema) = self.undecided.remove(&name) {
                wanted.extend(references(&schema.encoded));
                self.schemas.push(schema);
            }
        }
        [self.paths, self.schemas]
    }

    fn entry(&mut self, name: &str, encoded: &[u8], own_group: Option<&str>) -> Entry {
        self.bytes += encoded.len();
        Entry {
            name: name.into(),
            encoded: Bytes::copy_from_slice(encoded),
            own_group: own_group.map(String::from),
        }
    }
}
