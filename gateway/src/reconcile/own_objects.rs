//! Counts the objects of tenants' own kinds. All those of one kind are one tenant's, so the host's
//! total is enough.

use std::collections::HashMap;
use std::time::Instant;

use crate::directory::{Directory, TenantEntry};
use crate::host::Client;

/// Each count is a call to the host. With more kinds than this, they take turns.
const KINDS_IN_A_ROUND: usize = 100;

/// By the host's name for the CRD: how many objects it had, and when.
#[derive(Default)]
pub(super) struct OwnObjects(HashMap<String, (u64, Instant)>);

impl OwnObjects {
    pub(super) async fn update(&mut self, client: &Client, directory: &Directory) {
        self.0
            .retain(|name, _| directory.definition(name).is_some());
        let mut definitions = directory.all_definitions();
        definitions.sort_by_key(|one| self.0.get(&one.host_name).map(|(_, counted)| *counted));

        for definition in definitions.iter().take(KINDS_IN_A_ROUND) {
            let last = self
                .0
                .get(&definition.host_name)
                .map_or(0, |(count, _)| *count);
            let counted = match definition.resource() {
                Some(resource) => client.api(&resource).metadata_only().count().await,
                None => Ok(last),
            };
            // A tenant can break its own kind, and that must not stop the count of the others.
            let count = counted
                .inspect_err(|error| tracing::debug!("{error}"))
                .unwrap_or(last);
            self.0
                .insert(definition.host_name.clone(), (count, Instant::now()));
        }
    }

    pub(super) fn of(&self, tenant: &TenantEntry) -> u64 {
        let resources = tenant.resources();
        let counts = resources
            .schema
            .definitions()
            .iter()
            .filter_map(|one| self.0.get(&one.host_name));
        counts.map(|(count, _)| count).sum()
    }
}
