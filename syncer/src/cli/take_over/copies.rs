//! Holds vcluster's copies on the host against its state, and against the guards.

use std::collections::{BTreeMap, HashSet};

use kubeveil_controller::{Json, Key, Resource};
use kubeveil_program::guards::{Allow, Guards};
use serde_json::Value;

use super::convert::Converted;
use crate::{
    Error, Names,
    cli::chart::Release,
    error::Doing,
    names::markers,
    resources::{CLAIMS, INGRESSES, PODS, SERVICES},
};

/// How many objects a problem names.
const MOST_NAMED: usize = 5;

pub(super) struct Copies {
    names: Names,
    by_resource: Vec<(Resource, Vec<Value>)>,
}

impl Copies {
    pub(super) async fn read(release: &Release) -> Result<Self, Error> {
        let mut by_resource = Vec::new();
        for resource in [PODS, CLAIMS, SERVICES, INGRESSES] {
            let listed = release.host.list_copies(&release.names, &resource).await;
            let mut copies = listed.doing(format!("list the host's {}", resource.plural))?;
            // Other controllers copy labels, and sometimes annotations.
            copies.retain(|copy| {
                let key = Key::new(
                    copy.annotation(markers::OBJECT_NAMESPACE),
                    copy.annotation(markers::OBJECT_NAME),
                );
                !copy.is_terminating() && release.names.host_key(&key) == Key::of(copy)
            });
            for copy in &mut copies {
                // The items of a list come without their type.
                copy.set("kind", &*resource.kind);
            }
            by_resource.push((resource, copies));
        }
        Ok(Self {
            names: release.names.clone(),
            by_resource,
        })
    }

    pub(super) fn of(&self, resource: &Resource) -> &[Value] {
        let found = self.by_resource.iter().find(|(known, _)| known == resource);
        found.map_or(&[], |(_, copies)| copies)
    }

    /// What the syncer would delete or make a second time, were it to start with this state.
    pub(super) fn problems(&self, state: &Converted) -> Vec<String> {
        let mut unmarked = Vec::new();
        let mut unknown = Vec::new();
        for (resource, copies) in &self.by_resource {
            for copy in copies {
                let name = format!("{} {}", resource.kind, copy.name());
                let uid = copy.annotation(markers::OBJECT_UID);
                if self.names.origin(resource, copy).is_none() {
                    unmarked.push(name);
                } else if !uid.is_empty() && !state.uids.contains(uid) {
                    unknown.push(name);
                }
            }
        }
        let claims: HashSet<_> = self.of(&CLAIMS).iter().map(Key::of).collect();
        let lost = state
            .bound_claims
            .iter()
            .filter(|claim| !claims.contains(&self.names.host_key(claim)));

        [
            (
                unmarked,
                "lack the markers of vcluster 0.21; upgrade it, and let it run once",
            ),
            (
                unknown,
                "are on the host but not in this state, and would be deleted; use a later state",
            ),
            (
                lost.map(|claim| format!("the claim {claim}")).collect(),
                "are bound in this state, but not on the host; use a later state",
            ),
        ]
        .into_iter()
        .filter(|(objects, _)| !objects.is_empty())
        .map(|(objects, problem)| {
            format!(
                "{} of its objects {problem}: {}",
                objects.len(),
                objects[..objects.len().min(MOST_NAMED)].join(", ")
            )
        })
        .collect()
    }

    /// What stays as it is, but would be refused or left out in a new object.
    pub(super) fn breaches(&self, allow: &Allow) -> Vec<String> {
        let guards = Guards {
            allow,
            is_privileged: false,
            offer: (markers::MANAGED_BY, self.names.signature()),
        };
        let mut examples = BTreeMap::new();
        for copy in [PODS, SERVICES, INGRESSES]
            .iter()
            .flat_map(|resource| self.of(resource))
        {
            for breach in guards.breaches(copy) {
                examples.entry(breach.to_string()).or_insert(copy);
            }
        }
        let describe = |(breach, copy): (String, &Value)| {
            format!(
                "{} {} stays, but a new one could not have this: {breach}",
                copy.text("kind"),
                copy.name()
            )
        };
        examples.into_iter().map(describe).collect()
    }
}
