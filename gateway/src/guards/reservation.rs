//! Holds a tenant to its namespace limit, counting the namespaces that are still being created.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::directory::{Directory, Queue, TenantEntry};
use crate::model::rbac::RbacKind;

/// Each of a tenant's ClusterRoleBindings is a RoleBinding in each of its namespaces. This bounds
/// the product.
pub(crate) const MAX_COPIES: usize = 5000;

/// The tenant has as many namespaces as it may.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LimitReached {
    #[error("exceeded quota: the tenant may have {0} namespaces, terminating ones included")]
    Namespaces(usize),
    #[error(
        "exceeded quota: the tenant's namespaces times its ClusterRoleBindings may be {MAX_COPIES}"
    )]
    Copies,
}

/// The namespaces that this process is creating, which the directory may not show yet.
#[derive(Clone)]
pub(super) struct Reservations {
    pending: Arc<Mutex<Vec<String>>>,
    queue: Queue,
}

/// Counts a namespace against its tenant's limit, and keeps the reconciler from preparing it a
/// second time.
#[must_use = "hold it until the namespace is prepared"]
pub(crate) struct Reservation {
    all: Reservations,
    namespace: String,
}

impl Reservations {
    pub(super) fn new(queue: Queue) -> Self {
        Self {
            pending: Arc::default(),
            queue,
        }
    }

    pub(super) fn reserve(
        &self,
        directory: &Directory,
        tenant: &TenantEntry,
        namespace: &str,
    ) -> Result<Reservation, LimitReached> {
        let prefix = tenant.name.namespace_prefix();
        let limit = tenant.spec().effective_namespace_limit();

        let mut pending = self.pending();
        let existing = directory.namespaces_of(&tenant.name);
        let in_making = pending.iter().filter(|name| name.starts_with(&prefix));
        let counted: BTreeSet<&str> = existing
            .iter()
            .map(|(name, _)| name)
            .chain(in_making)
            .map(String::as_str)
            .collect();

        // For a name that is taken, the host's "already exists" is the better answer.
        if counted.len() >= limit && !counted.contains(namespace) {
            return Err(LimitReached::Namespaces(limit));
        }
        let bindings = directory.own_names(&tenant.name, RbacKind::Binding).len();
        if (counted.len() + 1) * bindings > MAX_COPIES && !counted.contains(namespace) {
            return Err(LimitReached::Copies);
        }

        pending.push(namespace.into());
        Ok(Reservation {
            all: self.clone(),
            namespace: namespace.into(),
        })
    }

    pub(super) fn contains(&self, namespace: &str) -> bool {
        self.pending().iter().any(|name| name == namespace)
    }

    fn pending(&self) -> MutexGuard<'_, Vec<String>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut pending = self.all.pending();
        if let Some(position) = pending.iter().position(|name| *name == self.namespace) {
            pending.swap_remove(position);
        }
        // The request may have failed or been cancelled halfway, and the reconciler must finish.
        self.all.queue.push_owner_of(&self.namespace);
    }
}
