//! Bounds the queries in flight, for each tenant and for each address that asks.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::tenant::TenantName;

/// Datagrams and connections. Each holds a socket.
const MAX_PER_TENANT: usize = 1024;
/// So that one pod which floods keeps neither its tenant's other pods nor a new one out.
const MAX_PER_ADDRESS: usize = 128;
/// While this many are known, an address of no tenant's pod is turned away.
const MAX_ASKERS: usize = 8192;

#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<Asker, Arc<Semaphore>>>);

/// Counts one query or connection until it is dropped.
pub(super) struct Permit {
    _address: OwnedSemaphorePermit,
    _tenant: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Asker {
    Tenant(TenantName),
    Address(IpAddr),
}

impl InFlight {
    /// `owner` is `None` for a stranger, and for a pod whose address has not been reported yet.
    pub(super) fn admit(&self, peer: IpAddr, owner: Option<TenantName>) -> Option<Permit> {
        let is_turned_away = owner.is_none() && self.semaphores().len() >= MAX_ASKERS;
        // Even then this is called, because it is what forgets the idle askers.
        let address = self.acquire(Asker::Address(peer), MAX_PER_ADDRESS)?;
        if is_turned_away {
            return None;
        }

        let tenant = match owner {
            Some(tenant) => Some(self.acquire(Asker::Tenant(tenant), MAX_PER_TENANT)?),
            None => None,
        };
        Some(Permit {
            _address: address,
            _tenant: tenant,
        })
    }

    fn acquire(&self, asker: Asker, limit: usize) -> Option<OwnedSemaphorePermit> {
        let mut all = self.semaphores();
        let is_full = all.len() == all.capacity() || all.len() >= MAX_ASKERS;
        if is_full && !all.contains_key(&asker) {
            // Each permit holds a reference, so this keeps those with a query in flight.
            all.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        }

        let semaphore = all
            .entry(asker)
            .or_insert_with(|| Arc::new(Semaphore::new(limit)));
        semaphore.clone().try_acquire_owned().ok()
    }

    fn semaphores(&self) -> MutexGuard<'_, HashMap<Asker, Arc<Semaphore>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
