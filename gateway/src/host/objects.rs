//! The host's objects as plain JSON, for the commands that install, inspect and remove them.

use kubeveil_controller::{Json, Key, Resource, Scope};
use serde_json::{Value, json};

use super::client::Client;
use super::error::{HostError, Outcome};
use super::resources::{DEPLOYMENTS, NAMESPACES};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::TenantName;

/// The gateway's record and its CA, which have no manifests. They hold nothing but their kinds and
/// names.
pub(crate) fn state() -> [Value; 2] {
    [("ConfigMap", "kubeveil-gateway"), ("Secret", "kubeveil-ca")].map(|(kind, name)| {
        json!({
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {"namespace": SYSTEM_NAMESPACE, "name": name},
        })
    })
}

/// Such as `Secret kubeveil-system/kubeveil-ca`.
pub(crate) fn name(object: &Value) -> String {
    format!("{} {}", object.text("kind"), Key::of(object))
}

/// What the host has under this object's kind and name.
pub(crate) async fn live(client: &Client, object: &Value) -> Result<Option<Value>, HostError> {
    client.api_of(object).get(object.name()).await
}

/// Deletes what the host has under this object's kind and name, if anything.
pub(crate) async fn remove(client: &Client, object: &Value) -> Result<(), HostError> {
    // Mostly there is nothing, and a read leaves no line in the host's audit log of writes.
    let Some(live) = live(client, object).await? else {
        return Ok(());
    };
    client
        .api_of(object)
        .delete_if(live.name(), json!({"uid": live.uid()}))
        .await
}

/// The objects in a namespace, or with `""` in all. A resource that is not served has none.
pub(crate) async fn list(
    client: &Client,
    resource: &Resource,
    namespace: &str,
) -> Result<Vec<Value>, HostError> {
    let listed = client.api(resource).within(namespace).list().await;
    Ok(listed.unless(404)?.unwrap_or_default())
}

/// The tenant whose prefix a Namespace has, or else the one that has adopted it.
pub(crate) fn owner_of(namespace: &Value) -> Option<TenantName> {
    TenantName::of_namespace(namespace.name())
        .or_else(|| namespace.label(TENANT_LABEL).parse().ok())
}

pub(crate) fn is_adopted(namespace: &Value) -> bool {
    TenantName::of_namespace(namespace.name()).is_none() && owner_of(namespace).is_some()
}

/// The Deployments that run the gateway on the host itself, as the chart labels them.
pub(crate) async fn deployments(client: &Client) -> Result<Vec<Value>, HostError> {
    let ours = Scope::labelled("app.kubernetes.io/name=kubeveil");
    let found = client.api(&DEPLOYMENTS).select(ours).await;
    let mut found = found.trying_to("look for the gateway's Deployment")?;
    // Tenants can put any label on their own.
    found.retain(|deployment| TenantName::of_namespace(deployment.namespace()).is_none());
    if !found.is_empty() {
        let labelled = client
            .api(&NAMESPACES)
            .metadata_only()
            .select(Scope::labelled(TENANT_LABEL))
            .await?;
        found.retain(|deployment| {
            labelled
                .iter()
                .all(|namespace| namespace.name() != deployment.namespace())
        });
    }
    Ok(found)
}
