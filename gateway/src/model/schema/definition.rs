//! The little that the gateway keeps of a tenant's CRD.
//!
//! All of it is read from the metadata, so that no replica has to parse or hold a schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::admission::short_hash;
use crate::model::api_groups::{HIDDEN_VERSION, owner_of_group};
use crate::model::stored::{STORED_DOMAIN, stored_field};
use crate::model::webhook::{Target, review_version};

pub(crate) const SHORT_NAMES: &str = "spec.names.shortNames";
pub(crate) const CATEGORIES: &str = "spec.names.categories";
pub(crate) const STRATEGY: &str = "spec.conversion.strategy";
pub(crate) const CLIENT_CONFIG: &str = "spec.conversion.webhook.clientConfig";
pub(crate) const REVIEW_VERSIONS: &str = "spec.conversion.webhook.conversionReviewVersions";
/// Has a copy in an annotation.
pub(crate) const SCOPE: &str = "spec.scope";
/// Has a [`Summary`] in an annotation.
pub(crate) const VERSIONS: &str = "spec.versions";
/// An annotation with the summary under which an object was too large to be converted.
pub(crate) const HALTED: &str = "halted";

/// The fields that the host must not act on, and so holds in annotations. Each has its own, and so
/// its own field manager.
pub(crate) const MOVED_FIELDS: &[&str] = &[
    "metadata.ownerReferences",
    SHORT_NAMES,
    CATEGORIES,
    STRATEGY,
    REVIEW_VERSIONS,
    "spec.conversion.webhook.clientConfig.caBundle",
    "spec.conversion.webhook.clientConfig.url",
    "spec.conversion.webhook.clientConfig.service.namespace",
    "spec.conversion.webhook.clientConfig.service.name",
    "spec.conversion.webhook.clientConfig.service.path",
    "spec.conversion.webhook.clientConfig.service.port",
];

/// The host has a store and a cache for each version, however small its schema.
const LEAST_BYTES_OF_A_VERSION: u64 = 16 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Definition {
    pub(crate) host_name: String,
    /// As the tenant knows it.
    pub(crate) group: String,
    pub(crate) plural: String,
    pub(crate) is_namespaced: bool,
    pub(crate) short_names: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) summary: Summary,
    /// `None` if the tenant's strategy is not `Webhook`.
    pub(crate) conversion: Option<Conversion>,
    /// Whether its conversion is switched off, since one of its objects is too large for it.
    pub(crate) is_halted: bool,
    pub(crate) is_terminating: bool,
    /// Its resourceVersion.
    pub(crate) version: u64,
    pub(crate) generation: u64,
}

/// What counts of a CRD's versions.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    /// What they take of the budget.
    pub(crate) bytes: u64,
    /// One that is served.
    served: Option<String>,
    /// Makes the summary change with the versions, and so have the same field manager.
    hash: String,
    /// Each one that has ever been the storage version.
    stored: BTreeSet<String>,
    /// Those of `stored` that the tenant has dropped. The host keeps them, since a single object in
    /// a version that it does not know would stop it from deleting any namespace.
    pub(crate) retired: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Conversion {
    /// `None` if a partial write has left it incomplete.
    pub(crate) target: Option<Arc<Target>>,
    pub(crate) review_version: &'static str,
}

/// One tenant's CRDs, in the order of their groups and plurals.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions(Vec<Arc<Definition>>);

impl Definition {
    /// `None` if the CRD is no tenant's.
    pub(crate) fn of(crd: &Value) -> Option<Self> {
        let (plural, host_group) = crd.name().split_once('.')?;
        let (_, group) = owner_of_group(host_group)?;
        let note = |field: &str| crd.annotation(&format!("{STORED_DOMAIN}{field}"));
        Some(Self {
            host_name: crd.name().into(),
            group: group.into(),
            plural: plural.into(),
            is_namespaced: stored_field::<String>(crd, SCOPE)? == "Namespaced",
            short_names: stored_field(crd, SHORT_NAMES).unwrap_or_default(),
            categories: stored_field(crd, CATEGORIES).unwrap_or_default(),
            summary: stored_field(crd, VERSIONS)?,
            conversion: Conversion::of(crd),
            is_halted: note(HALTED) == note(VERSIONS),
            is_terminating: crd.is_terminating(),
            version: crd.version(),
            generation: crd.at("metadata.generation").as_u64().unwrap_or_default(),
        })
    }

    /// Whether the host should call the gateway to convert its objects.
    pub(crate) fn is_relayed(&self) -> bool {
        self.conversion.is_some() && !self.is_halted
    }

    /// The host's resource for its objects. `None` if no version is served.
    pub(crate) fn resource(&self) -> Option<Resource> {
        let (plural, group) = self.host_name.split_once('.')?;
        let api_version = format!("{group}/{}", self.listable_version()?);
        Some(Resource::new(
            api_version,
            plural.into(),
            plural.into(),
            self.is_namespaced,
        ))
    }

    /// A version in which its objects can be listed, whatever becomes of the tenant's webhook.
    pub(crate) fn listable_version(&self) -> Option<&str> {
        if self.conversion.is_some() {
            Some(HIDDEN_VERSION)
        } else {
            self.summary.served.as_deref()
        }
    }
}

impl Summary {
    /// The summary once the tenant has changed the versions to these.
    pub(crate) fn after(self, versions: &[Value]) -> Self {
        let name_of = |version: &Value| version.text("name").to_owned();
        let first_with = |flag: &str| {
            versions
                .iter()
                .find(|version| version[flag] == true)
                .map(name_of)
        };
        let mut stored = self.stored;
        stored.extend(first_with("storage"));
        let names = BTreeSet::from_iter(versions.iter().map(name_of));
        let retired = Vec::from_iter(stored.difference(&names).cloned());

        let texts = Vec::from_iter(versions.iter().map(Value::to_string));
        let sizes = texts
            .iter()
            .map(|text| LEAST_BYTES_OF_A_VERSION.max(text.len() as u64));
        Self {
            bytes: sizes.sum::<u64>() + LEAST_BYTES_OF_A_VERSION * retired.len() as u64,
            served: first_with("served"),
            hash: short_hash(&texts.concat()),
            stored,
            retired,
        }
    }
}

/// An entry of `spec.versions` that takes any object, and prunes nothing.
pub(crate) fn open_version(name: &str, is_served: bool, is_storage: bool) -> Value {
    json!({
        "name": name,
        "served": is_served,
        "storage": is_storage,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    })
}

impl Conversion {
    fn of(crd: &Value) -> Option<Self> {
        let mut written = json!({});
        for field in MOVED_FIELDS
            .iter()
            .filter(|field| field.starts_with("spec.conversion."))
        {
            written.set(field, stored_field::<Value>(crd, field));
        }
        let is_beta = review_version(written.items(REVIEW_VERSIONS)) == Some("v1beta1");
        (written.at(STRATEGY) == "Webhook").then(|| Self {
            target: Target::parse(written.at(CLIENT_CONFIG)).ok().map(Arc::new),
            review_version: if is_beta { "v1beta1" } else { "v1" },
        })
    }
}

impl Definitions {
    pub(crate) fn get(&self, group: &str, plural: &str) -> Option<&Arc<Definition>> {
        let key = (group, plural);
        let found = self
            .0
            .binary_search_by(|one| (&*one.group, &*one.plural).cmp(&key));
        found.ok().map(|position| &self.0[position])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In order, and each once.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.0
            .chunk_by(|one, other| one.group == other.group)
            .map(|same| &*same[0].group)
    }

    /// The same, with `new` in place of the one that has this name on the host.
    pub(crate) fn replacing(&self, host_name: &str, new: Option<Arc<Definition>>) -> Self {
        let others = self
            .iter()
            .filter(|one| one.host_name != host_name)
            .cloned();
        let mut all = Vec::from_iter(others.chain(new));
        all.sort_by(|one, other| (&one.group, &one.plural).cmp(&(&other.group, &other.plural)));
        Self(all)
    }
}
