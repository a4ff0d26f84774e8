//! The `limits` section.

use kubeveil_proxy::Rates;
use serde::Deserialize;

use crate::model::crd_budget::CrdBudget;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Limits {
    tenant: Rates,
    unshared_watches: Option<u32>,
    connection: kubeveil_proxy::Limits,
    /// For the CRDs of all tenants together.
    #[serde(deserialize_with = "super::checked::crd_budget")]
    pub(crate) crds: CrdBudget,
}

impl Limits {
    /// For each tenant, on each replica. `--tenant-qps` wins over the file.
    pub(crate) fn rates(&self, tenant_qps: Option<u32>) -> Rates {
        let mut rates = self.tenant;
        rates.requests_per_second = tenant_qps.unwrap_or(rates.requests_per_second);
        rates
    }

    /// Each of these makes the host send, and the gateway read, every tenant's events.
    pub(crate) fn unshared_watches(&self) -> u32 {
        self.unshared_watches.unwrap_or(200)
    }

    pub(crate) fn for_connections(&self) -> kubeveil_proxy::Limits {
        self.connection.clone()
    }
}
