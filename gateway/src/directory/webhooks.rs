//! Tenants' own admission webhooks.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Directory;
use crate::host::Cache;
use crate::model::admission::{
    Configuration, OwnWebhook, Stage, configuration_prefix, derived_configuration,
};
use crate::model::tenant::TenantName;

impl Directory {
    /// A tenant's configurations by their host names, in the order in which they are called.
    pub(crate) fn configurations(
        &self,
        tenant: &TenantName,
        stage: Stage,
    ) -> Vec<(String, Arc<Configuration>)> {
        self.of_stage(stage)
            .with_prefix(&configuration_prefix(tenant))
    }

    pub(crate) fn webhooks(&self, tenant: &TenantName, stage: Stage) -> Vec<Arc<OwnWebhook>> {
        let configurations = self.configurations(tenant, stage);
        configurations
            .iter()
            .flat_map(|(_, one)| one.webhooks.iter().cloned())
            .collect()
    }

    /// The hash of the webhooks that the host calls for a tenant, if it calls any.
    pub(crate) fn derived_webhooks(&self, tenant: &TenantName, stage: Stage) -> Option<String> {
        self.of_stage(stage)
            .get(&derived_configuration(tenant))?
            .digest
            .clone()
    }

    pub(crate) fn has_webhooks(&self, tenant: &TenantName) -> bool {
        let has = |stage| {
            !self.configurations(tenant, stage).is_empty()
                || self.derived_webhooks(tenant, stage).is_some()
        };
        Stage::BOTH.into_iter().any(has)
    }

    /// Waits until a configuration passes `test`. False if it has not in time.
    pub(crate) async fn await_configuration(
        &self,
        stage: Stage,
        host_name: &str,
        patience: Duration,
        test: impl Fn(Option<&Arc<Configuration>>) -> bool,
    ) -> bool {
        timeout(patience, self.of_stage(stage).until(host_name, test))
            .await
            .is_ok()
    }

    fn of_stage(&self, stage: Stage) -> &Cache<Arc<Configuration>> {
        &self.0.webhooks[stage as usize]
    }
}
