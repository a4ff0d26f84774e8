//! Whose a namespace of the host is: by its prefix, or for an adopted one by its label.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::model::tenant::TenantName;

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct Owners(Arc<RwLock<BTreeMap<String, TenantName>>>);

impl Owners {
    /// The tenant need not exist. Whether it sees the namespace is for its name map to say.
    pub(crate) fn of(&self, host_namespace: &str) -> Option<TenantName> {
        TenantName::of_namespace(host_namespace)
            .or_else(|| self.read().get(host_namespace).cloned())
    }

    /// Each namespace that has a tenant's label but not its prefix, with that tenant.
    pub(crate) fn all_adopted(&self) -> Vec<(String, TenantName)> {
        self.read().clone().into_iter().collect()
    }

    pub(crate) fn adopted_by(&self, tenant: &TenantName) -> Vec<String> {
        let adopted = self.read();
        let own = adopted.iter().filter(|(_, owner)| *owner == tenant);
        own.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn set(&self, namespace: &str, owner: Option<TenantName>) {
        let mut adopted = self.0.write().unwrap_or_else(PoisonError::into_inner);
        match owner {
            Some(owner) => adopted.insert(namespace.into(), owner),
            None => adopted.remove(namespace),
        };
    }

    fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, TenantName>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
