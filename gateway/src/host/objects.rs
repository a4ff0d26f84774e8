//! The host's objects as plain JSON, for the commands that install, inspect and remove them.

use anyhow::{Context, Result};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use kubeveil_controller::{Api, Json, Key, Resource};
use serde_json::{Value, json};

use super::SYSTEM_NAMESPACE;
use crate::tenant::TenantName;

/// The manager of every field that the gateway installs.
pub(crate) const FIELD_MANAGER: &str = "kubeveil";
pub(crate) const NAMESPACES: Resource = Resource::cluster("v1", "Namespace", "namespaces");
pub(crate) const TENANTS: Resource =
    Resource::cluster("kubeveil.dev/v1alpha1", "Tenant", "tenants");

/// The gateway's record and its CA, which have no manifests. They hold nothing but their kinds and
/// names.
pub(crate) fn state() -> [Value; 2] {
    [("ConfigMap", "kubeveil-gateway"), ("Secret", "kubeveil-ca")].map(|(kind, name)| {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": SYSTEM_NAMESPACE, "name": name}})
    })
}

/// The resource of an object, with its plural formed as for Kubernetes' own kinds.
pub(crate) fn api_resource(object: &Value) -> ApiResource {
    let api_version = object.text("apiVersion");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, object.text("kind")))
}

/// The calls on the resource of a built-in object or a Tenant.
pub(crate) fn api_of(client: &Client, object: &Value) -> Api {
    let (found, mut resource) = (api_resource(object), NAMESPACES);
    resource.api_version = found.api_version.into();
    resource.kind = found.kind.into();
    resource.plural = found.plural.into();
    resource.namespaced = object.has("metadata.namespace");
    Api::new(client.clone(), resource)
}

/// Such as `Secret kubeveil-system/kubeveil-ca`.
pub(crate) fn name(object: &Value) -> String {
    format!("{} {}", object.text("kind"), Key::of(object))
}

/// What the host has under this object's kind and name.
pub(crate) async fn live(client: &Client, object: &Value) -> Result<Option<Value>> {
    let found = api_of(client, object).get(&Key::of(object)).await;
    found.with_context(|| format!("cannot read the {}", name(object)))
}

/// Deletes what the host has under this object's kind and name, if anything.
pub(crate) async fn remove(client: &Client, object: &Value) -> Result<()> {
    let Some(live) = live(client, object).await? else {
        return Ok(());
    };
    match api_of(client, object).delete(&live, None).await {
        Err(error) if error.code() != Some(404) => {
            Err(error).with_context(|| format!("cannot delete the {}", name(object)))
        }
        _ => Ok(()),
    }
}

/// The objects in a namespace, or with `""` in all, each with its kind. A resource that is not
/// served has none.
pub(crate) async fn list(
    client: &Client,
    resource: &Resource,
    namespace: &str,
) -> Result<Vec<Value>> {
    let mut items = match Api::new(client.clone(), resource.clone())
        .list(namespace)
        .await
    {
        Err(error) if error.code() == Some(404) => Vec::new(),
        listed => listed.with_context(|| format!("cannot list {}", resource.plural))?,
    };
    for item in &mut items {
        item.set("apiVersion", &*resource.api_version);
        item.set("kind", &*resource.kind);
    }
    Ok(items)
}

/// The tenant whose prefix a Namespace has.
pub(crate) fn prefix_of(namespace: &Value) -> Option<TenantName> {
    TenantName::of_namespace(namespace.text("metadata.name"))
}

/// The Deployments that run the gateway on the host itself, as the chart labels them.
pub(crate) async fn deployments(client: &Client) -> Result<Vec<Value>> {
    let api = kube::Api::<k8s_openapi::api::apps::v1::Deployment>::all(client.clone());
    let ours = kube::api::ListParams::default().labels("app.kubernetes.io/name=kubeveil");
    let found = super::call("look for the gateway's Deployment", api.list(&ours)).await?;
    let mut found = found
        .items
        .iter()
        .map(serde_json::to_value)
        .collect::<Result<Vec<_>, _>>()?;
    // Tenants can put any label on their own.
    found.retain(|deployment| {
        TenantName::of_namespace(deployment.text("metadata.namespace")).is_none()
    });
    Ok(found)
}
