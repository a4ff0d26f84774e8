//! Tenants' own admission webhooks. [`crate::model::admission`] says how the host holds them.

mod encoding;
mod protobuf;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use kubeveil_controller::Resource;
use kubeveil_proxy::Status;
use serde_json::Value;

use super::contract::{Admission, Context, Kind, Serving, Stored, StoredRefusal, StoredWrite};
use super::disguise;
use crate::host::resources::webhooks_of;
use crate::model::admission::{ADMISSION_GROUP, Configuration, Stage, configuration_prefix};
use crate::model::tenant::TenantName;

const CATCH_UP: Duration = Duration::from_secs(5);

pub(super) const KINDS: &[Kind] = &[
    Kind::new(
        ADMISSION_GROUP,
        "mutatingwebhookconfigurations",
        Serving::Stored(&Configurations(Stage::Mutating)),
    ),
    Kind::new(
        ADMISSION_GROUP,
        "validatingwebhookconfigurations",
        Serving::Stored(&Configurations(Stage::Validating)),
    ),
];

struct Configurations(Stage);

impl Stored for Configurations {
    fn resource(&self) -> Resource {
        webhooks_of(self.0)
    }

    fn host_name(&self, tenant: &TenantName, name: &str) -> String {
        configuration_prefix(tenant) + name
    }

    fn is_owned_by(&self, tenant: &TenantName, host_name: &str) -> bool {
        host_name.starts_with(&configuration_prefix(tenant))
    }

    fn label_selector_to_host(&self, selector: &str) -> Option<String> {
        Some(disguise::selector_to_host(selector))
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        match self.0 {
            Stage::Mutating => protobuf::mutating(message),
            Stage::Validating => protobuf::validating(message),
        }
    }

    fn to_host(&self, context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal> {
        validation::check(context, self.0, write)?;
        Ok(encoding::to_host(&context.tenant.name, write)?)
    }

    fn to_virtual(&self, context: &Context, object: &mut Value) {
        encoding::to_virtual(&context.tenant.name, object);
    }

    fn text_to_virtual(&self, tenant: &TenantName, text: &str) -> String {
        disguise::text_to_virtual(text).replace(&configuration_prefix(tenant), "")
    }

    fn admit<'a>(
        &self,
        context: &'a Context,
        stored: &'a Value,
    ) -> BoxFuture<'a, Result<Admission, StoredRefusal>> {
        Box::pin(validation::admit(context, self.0, stored))
    }

    fn derive<'a>(
        &self,
        context: &'a Context,
        host_name: &'a str,
        version: Option<u64>,
    ) -> BoxFuture<'a, Result<(), Status>> {
        let stage = self.0;
        Box::pin(async move {
            let is_shown = |seen: Option<&Arc<Configuration>>| match version {
                Some(version) => seen.is_some_and(|seen| seen.version >= version),
                None => seen.is_none(),
            };
            context
                .directory
                .await_configuration(stage, host_name, CATCH_UP, is_shown)
                .await;
            // The reconciler goes on trying.
            if let Err(error) = context.provisioner.keep_webhooks(&context.tenant).await {
                tracing::warn!(tenant = context.tenant.name.as_str(), "{error}");
            }
            Ok(())
        })
    }
}
