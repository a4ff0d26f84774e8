//! Each tenant's limits on requests and watches.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use http::StatusCode;
use kubeveil_proxy::{MemoryPool, Permit, Rates, Status, Throttle};
use kubeveil_translate::ApiRequest;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::directory::Directory;

/// The limits of each tenant that has made a call to this replica.
pub(super) struct Throttles {
    directory: Directory,
    rates: Rates,
    unshared_watches: u32,
    memory: MemoryPool,
    by_tenant: RwLock<HashMap<String, TenantThrottle>>,
}

struct TenantThrottle {
    requests: Throttle,
    unshared_watches: Arc<Semaphore>,
}

impl Throttles {
    pub(super) fn new(
        directory: Directory,
        rates: Rates,
        unshared_watches: u32,
        memory: MemoryPool,
    ) -> Self {
        Self {
            directory,
            rates,
            unshared_watches,
            memory,
            by_tenant: RwLock::default(),
        }
    }

    pub(super) fn has_limits_of(&self, other: &Self) -> bool {
        (self.rates, self.unshared_watches) == (other.rates, other.unshared_watches)
    }

    pub(super) fn admit(&self, tenant: &str, request: &ApiRequest) -> Result<Permit, Status> {
        self.with(tenant, |tenant| tenant.requests.admit(request))
    }

    /// A permit for a watch of the whole host that serves this tenant alone.
    pub(super) fn admit_unshared_watch(
        &self,
        tenant: &str,
    ) -> Result<OwnedSemaphorePermit, Status> {
        self.with(tenant, |tenant| {
            tenant.unshared_watches.clone().try_acquire_owned()
        })
        .map_err(|_| {
            let limit = self.unshared_watches;
            let message = format!(
                "too many requests: the limit is {limit} watches across namespaces with a selector"
            );
            Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(1)
        })
    }

    fn with<T>(&self, name: &str, check: impl FnOnce(&TenantThrottle) -> T) -> T {
        if let Some(tenant) = self
            .by_tenant
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
        {
            return check(tenant);
        }

        let mut by_tenant = self
            .by_tenant
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        // Before the map grows, it drops the tenants that are gone.
        if by_tenant.len() == by_tenant.capacity() {
            by_tenant.retain(|name, _| self.directory.any_tenant(name).is_some());
        }

        let permits = if self.unshared_watches == 0 {
            Semaphore::MAX_PERMITS
        } else {
            self.unshared_watches as usize
        };
        let new = || TenantThrottle {
            requests: Throttle::sharing(self.rates, &self.memory),
            unshared_watches: Arc::new(Semaphore::new(permits)),
        };
        check(by_tenant.entry(name.to_owned()).or_insert_with(new))
    }
}
