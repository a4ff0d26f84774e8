use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use kubeveil_proxy::{Permit, Rates, Status, Throttle};
use kubeveil_translate::ApiRequest;

use crate::directory::Directory;

/// A throttle for each tenant that has made a call to this replica.
pub(super) struct Throttles {
    rates: Rates,
    by_tenant: RwLock<HashMap<String, Throttle>>,
}

impl Throttles {
    pub(super) fn new(rates: Rates) -> Self {
        Self { rates, by_tenant: RwLock::default() }
    }

    pub(super) fn admit(
        &self,
        directory: &Directory,
        tenant: &str,
        request: &ApiRequest,
    ) -> Result<Permit, Status> {
        if let Some(throttle) = self.by_tenant.read().unwrap_or_else(PoisonError::into_inner).get(tenant) {
            return throttle.admit(request);
        }
        let mut by_tenant = self.by_tenant.write().unwrap_or_else(PoisonError::into_inner);
        if by_tenant.len() == by_tenant.capacity() {
            by_tenant.retain(|name, _| directory.any_tenant(name).is_some());
        }
        by_tenant.entry(tenant.to_owned()).or_insert_with(|| Throttle::new(self.rates)).admit(request)
    }
}
