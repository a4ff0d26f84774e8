//! Lists a long name in its Tenant, before a namespace has it. The host's name for it ends with a
//! hash, so only that list can map it back.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::Provisioner;
use super::adoption::{REPLICA_LAG, change_status};
use crate::directory::TenantEntry;
use crate::host::HostError;
use crate::model::tenant::Tenant;

/// The names of deleted namespaces stay listed, for the watches that resume, until the list is this
/// much longer than the tenant's limit.
const SPARE_NAMES: usize = 100;
/// A name that is younger may be that of a namespace which is still being created.
const IN_MAKING: Duration = Duration::from_secs(120);

impl Provisioner {
    /// Returns once every replica can map the name back. False if the list has no room.
    pub(crate) async fn list_long_name(
        &self,
        tenant: &TenantEntry,
        name: &str,
    ) -> Result<bool, HostError> {
        let room = tenant.spec().effective_namespace_limit() + SPARE_NAMES;
        let add = |live: &Tenant| {
            let listed = &live.status.as_ref()?.long_names;
            let mut status = json!({"longNames": {name: Time(Timestamp::now())}});
            if listed.len() < room || listed.contains_key(name) {
                return Some(status);
            }
            for (other, since) in listed {
                let exists = self
                    .directory
                    .namespace(&tenant.names.host_namespace(other))
                    .is_some();
                if !exists && since.0 < Timestamp::now() - IN_MAKING {
                    status["longNames"][other] = json!(null);
                    status["renaming"] = true.into();
                }
            }
            (status["renaming"] == true).then_some(status)
        };
        if !change_status(&self.client, tenant.object(), add).await? {
            return Ok(false);
        }
        self.directory.await_long_name(&tenant.name, name).await?;
        tokio::time::sleep(REPLICA_LAG).await;
        Ok(true)
    }
}
