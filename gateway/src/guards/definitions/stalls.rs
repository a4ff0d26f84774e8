//! Restarts the deletions of single CRDs that the host has given up.

use std::collections::HashMap;
use std::sync::{MutexGuard, PoisonError};

use super::removal::{is_stalled, restart_deletion};
use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::host::HostError;
use crate::host::resources::DEFINITIONS;

impl Provisioner {
    /// For the CRDs that the tenant itself has deleted.
    pub(crate) async fn restart_deletions(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        self.going()
            .retain(|name, _| self.directory.definition(name).is_some());
        for definition in tenant.resources().schema.definitions().iter() {
            let name = &definition.host_name;
            if !definition.is_terminating || self.going().get(name) == Some(&definition.version) {
                continue;
            }
            let _one_at_a_time = self.definitions.reading.lock().await;
            match self.client.api(&DEFINITIONS).get(name).await? {
                Some(crd) if is_stalled(&crd) => restart_deletion(&self.client, name).await?,
                _ => drop(self.going().insert(name.clone(), definition.version)),
            }
        }
        Ok(())
    }

    fn going(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.definitions
            .going
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
