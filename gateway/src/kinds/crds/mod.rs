//! CustomResourceDefinitions: the tenant's own, and those of the resources that the host shares.
//!
//! A tenant's CRD is a real one of the host, in a group that only this tenant has. So the host
//! validates, defaults, prunes, applies, collects garbage and authorizes.

mod admission;
mod encoding;
mod protobuf;
mod schema;
mod validation;

use std::time::Duration;

use futures_util::future::BoxFuture;
use kubeveil_controller::{Json, Resource};
use kubeveil_proxy::Status;
use serde_json::Value;
use tokio::time::timeout;

use super::contract::{
    Admission, BuiltIns, Context, Kind, Serving, Stored, StoredRefusal, StoredWrite,
};
use super::disguise;
use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::host::HostError;
use crate::host::resources::DEFINITIONS;
use crate::model::api_groups::{
    HIDDEN_VERSION, definition_to_host, group_prefix, owner_of_definition,
};
use crate::model::config::WHOLE_GROUP;
use crate::model::schema::Definition;
use crate::model::tenant::TenantName;

/// What the API server takes in one request.
const MAX_BYTES: usize = 3 << 20;
const CATCH_UP: Duration = Duration::from_secs(5);
/// How long an answer waits for the rights on a new kind. The reconciler does the rest.
const GRANT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) const KINDS: &[Kind] = &[Kind::new(
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    Serving::Stored(&Crds),
)];

struct Crds;

impl Stored for Crds {
    fn resource(&self) -> Resource {
        DEFINITIONS
    }

    fn max_bytes(&self) -> usize {
        MAX_BYTES
    }

    fn has_status(&self) -> bool {
        true
    }

    fn built_ins(&self, context: &Context) -> Option<BuiltIns> {
        (!context.schema.shared().is_empty()).then_some(BuiltIns {
            has_name: is_shared,
            may_include: is_shared,
            includes: |crd| crd.at("spec.scope") != "Cluster",
            can_be_replaced: true,
            refusal: "the host shares this CRD, and tenants can only read it; to have one of your own in \
                      its place, use `kubectl create` or `kubectl apply --server-side`",
        })
    }

    /// A group that is shared whole may have cluster-scoped kinds.
    fn needs_whole_rows(&self, context: &Context) -> bool {
        let mut shared = context.schema.shared().iter();
        shared.any(|shared| shared.covers(&shared.group, WHOLE_GROUP))
    }

    fn host_name(&self, tenant: &TenantName, name: &str) -> String {
        definition_to_host(tenant, name)
    }

    fn is_owned_by(&self, tenant: &TenantName, host_name: &str) -> bool {
        owner_of_definition(host_name).as_ref() == Some(tenant)
    }

    fn label_selector_to_host(&self, selector: &str) -> Option<String> {
        Some(disguise::selector_to_host(selector))
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        protobuf::definition(message)
    }

    fn to_host(&self, context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal> {
        if write.is_of_status {
            validation::check_status(write)?;
            return Ok(encoding::status_to_host(&context.tenant.name, write));
        }
        validation::check(&context.tenant, write)?;
        encoding::to_host(context, write)
    }

    fn to_virtual(&self, context: &Context, crd: &mut Value) {
        encoding::to_virtual(&context.tenant.name, crd);
    }

    fn text_to_virtual(&self, tenant: &TenantName, text: &str) -> String {
        disguise::text_to_virtual(text).replace(&group_prefix(tenant), "")
    }

    /// Newer hosts show the group and the versions.
    fn fill_cells(&self, crd: &Value, cells: &mut [Value]) {
        let group = crd.name().split_once('.').map_or("", |(_, group)| group);
        for cell in cells {
            match cell.as_str() {
                Some(text) if text.ends_with(&format!("--{group}")) => *cell = group.into(),
                Some(text) if text.contains(HIDDEN_VERSION) => {
                    let shown = text.split(',').filter(|version| *version != HIDDEN_VERSION);
                    *cell = Vec::from_iter(shown).join(",").into();
                }
                _ => {}
            }
        }
    }

    fn admit<'a>(
        &self,
        context: &'a Context,
        stored: &'a Value,
    ) -> BoxFuture<'a, Result<Admission, StoredRefusal>> {
        Box::pin(admission::admit(context, stored))
    }

    fn derive<'a>(
        &self,
        context: &'a Context,
        host_name: &'a str,
        version: Option<u64>,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(settle(context, host_name, version))
    }
}

fn is_shared(context: &Context, name: &str) -> bool {
    name.split_once('.')
        .is_some_and(|(plural, group)| context.schema.shares(group, plural))
}

/// Clients use a kind as soon as it is established, which takes less time than our bindings do.
async fn settle(context: &Context, host_name: &str, version: Option<u64>) -> Result<(), Status> {
    let Context {
        directory,
        provisioner,
        ..
    } = context;
    let is_shown = |seen: Option<&Definition>| match version {
        Some(version) => seen.is_some_and(|seen| seen.version >= version),
        None => seen.is_none_or(|seen| seen.is_terminating),
    };
    directory
        .await_definition(host_name, CATCH_UP, is_shown)
        .await;

    let name = context.tenant.name.as_str();
    if version.is_some()
        && let Some(tenant) = directory.tenant(name)
        && let Ok(Err(error)) = timeout(GRANT_TIMEOUT, put_in_force(provisioner, &tenant)).await
    {
        tracing::warn!(tenant = name, "{error}");
    }
    Ok(())
}

async fn put_in_force(provisioner: &Provisioner, tenant: &TenantEntry) -> Result<(), HostError> {
    let converted = provisioner.keep_conversions(tenant).await;
    let relayed = provisioner.keep_webhooks(tenant).await;
    provisioner.repair(tenant).await.and(converted).and(relayed)
}
