//! Tenants' own CRDs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Directory;
use crate::model::api_groups::owner_of_definition;
use crate::model::schema::{Definition, Definitions};
use crate::model::tenant::TenantName;

impl Directory {
    /// Those of all tenants.
    pub(crate) fn all_definitions(&self) -> Vec<Arc<Definition>> {
        self.0.definitions.values()
    }

    pub(crate) fn definition(&self, host_name: &str) -> Option<Arc<Definition>> {
        self.0.definitions.get(host_name)
    }

    /// Those of one tenant, which may be gone.
    pub(crate) fn definitions_of(&self, tenant: &TenantName) -> Arc<Definitions> {
        self.0
            .schemas
            .definitions
            .borrow()
            .get(tenant)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until a CRD, as its tenant's schema has it, passes `test`. False if it has not in time.
    pub(crate) async fn await_definition(
        &self,
        host_name: &str,
        patience: Duration,
        test: impl Fn(Option<&Definition>) -> bool,
    ) -> bool {
        let Some(tenant) = owner_of_definition(host_name) else {
            return false;
        };
        let mut changes = self.0.schemas.definitions.subscribe();
        let passed = changes.wait_for(|all| {
            let mut own = all.get(&tenant).into_iter().flat_map(|own| own.iter());
            test(own.find(|one| one.host_name == host_name).map(|one| &**one))
        });
        timeout(patience, passed).await.is_ok()
    }
}
