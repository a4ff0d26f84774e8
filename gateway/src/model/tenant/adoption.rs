//! The parts of a Tenant's status that name the namespaces which are not called `TENANT--NAME` on
//! the host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Tenant;

/// A namespace that keeps its name on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Adoption {
    /// The namespace's, so that a later one of its name is never taken for it.
    pub(crate) uid: String,
    pub(crate) phase: AdoptionPhase,
    /// Why it was refused.
    #[serde(default)]
    pub(crate) message: String,
}

/// Each phase is stored before the work that belongs to it begins, so any gateway can go on from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AdoptionPhase {
    /// The admission policies learn of its service accounts, and then it gets the tenant's label.
    Requested,
    /// Nothing was changed.
    Refused,
    /// It gets its guards and bindings.
    Joining,
    /// Only in this phase does the tenant see it.
    Adopted,
    /// It loses all that ties it to the tenant, and then its label.
    Leaving,
}

impl Adoption {
    pub(crate) fn new(uid: &str, phase: AdoptionPhase) -> Self {
        Self {
            uid: uid.into(),
            phase,
            message: String::new(),
        }
    }

    /// Whether the host treats the namespace and its service accounts as the tenant's.
    pub(crate) fn is_held(&self) -> bool {
        matches!(self.phase, AdoptionPhase::Joining | AdoptionPhase::Adopted)
    }
}

impl Tenant {
    pub(crate) fn adoptions(&self) -> &BTreeMap<String, Adoption> {
        static NONE: BTreeMap<String, Adoption> = BTreeMap::new();
        self.status.as_ref().map_or(&NONE, |status| &status.adopted)
    }

    pub(crate) fn adoption_phase(&self, namespace: &str) -> Option<AdoptionPhase> {
        Some(self.adoptions().get(namespace)?.phase)
    }

    /// The adopted namespaces that the host treats as the tenant's.
    pub(crate) fn held_namespaces(&self) -> Vec<&str> {
        let held = self.adoptions().iter().filter(|(_, one)| one.is_held());
        held.map(|(name, _)| name.as_str()).collect()
    }

    /// The names of its namespaces that do not fit behind the prefix.
    pub(crate) fn long_names(&self) -> impl Iterator<Item = &str> {
        let all = self
            .status
            .iter()
            .flat_map(|status| status.long_names.keys());
        all.map(String::as_str)
    }

    /// Whether a namespace has come or gone by adoption, and a replica may not know that yet.
    pub(crate) fn is_renaming(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.renaming)
    }

    /// A list from before this resourceVersion may be of another set of namespaces.
    pub(crate) fn names_version(&self) -> u64 {
        let version = match &self.status {
            Some(status) if status.renaming => self.metadata.resource_version.as_ref(),
            Some(status) => status.names_version.as_ref(),
            None => None,
        };
        version
            .and_then(|version| version.parse().ok())
            .unwrap_or(0)
    }
}
