//! Holds a tenant and the host to their budgets, counting the CRDs that are still being written.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use super::DefinitionState;
use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::model::api_groups::owner_of_definition;
use crate::model::crd_budget::CrdAmount;

/// Counts a CRD until it is dropped, by when the directory should show it.
pub(crate) struct DefinitionReservation {
    state: Arc<DefinitionState>,
    entry: (String, u64),
}

impl Provisioner {
    /// Within one replica the check is exact. The error says which limit would be passed.
    pub(crate) fn reserve_definition(
        &self,
        tenant: &TenantEntry,
        host_name: &str,
        bytes: u64,
    ) -> Result<DefinitionReservation, String> {
        let mut pending = self
            .definitions
            .pending
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let known = self.directory.all_definitions();
        let mut before: HashMap<&str, u64> = known
            .iter()
            .map(|one| (&*one.host_name, one.summary.bytes))
            .collect();
        for (name, bytes) in pending.iter() {
            let size = before.entry(name).or_default();
            *size = (*size).max(*bytes);
        }
        let mut after = before.clone();
        after.insert(host_name, bytes);

        let of_tenant = |sizes: &HashMap<&str, u64>| {
            let own = sizes
                .iter()
                .filter(|(name, _)| owner_of_definition(name).as_ref() == Some(&tenant.name));
            CrdAmount::of(own.map(|(_, bytes)| *bytes))
        };
        let limit = tenant.spec().crd_limit.for_tenant();
        if of_tenant(&after).grows_past(of_tenant(&before), limit) {
            return Err(format!(
                "exceeded quota: the tenant would have {}; delete some, or ask for more in spec.crdLimit of the Tenant",
                of_tenant(&after).out_of(limit)
            ));
        }
        // How much the others use is not this tenant's to know.
        let of_host = |sizes: &HashMap<&str, u64>| CrdAmount::of(sizes.values().copied());
        if of_host(&after).grows_past(
            of_host(&before),
            self.config.borrow().limits.crds.for_host(),
        ) {
            return Err(
                "exceeded quota: the host has no room for more of tenants' CRDs; its operator can \
                        raise limits.crds in the gateway's configuration"
                    .into(),
            );
        }

        let entry = (host_name.to_owned(), bytes);
        pending.push(entry.clone());
        Ok(DefinitionReservation {
            state: self.definitions.clone(),
            entry,
        })
    }
}

impl Drop for DefinitionReservation {
    fn drop(&mut self) {
        let mut pending = self
            .state
            .pending
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = pending.iter().position(|entry| *entry == self.entry) {
            pending.swap_remove(position);
        }
    }
}
