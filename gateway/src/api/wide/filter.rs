//! Which of the host's objects a tenant sees.

use std::borrow::Cow;
use std::sync::Arc;

use kubeveil_proxy::Status;
use kubeveil_translate::{NameMap, Query};
use serde::Deserialize;

use super::unreadable;
use crate::directory::TenantEntry;
use crate::tenant::TENANT_LABEL;

#[derive(Clone)]
pub(in crate::api) enum Filter {
    /// The objects in the tenant's namespaces.
    InNamespaces(Arc<TenantEntry>),
    /// Those namespaces themselves.
    Namespaces(Arc<TenantEntry>),
    Named(Arc<[String]>),
}

/// An object, read no further than its own metadata. Annotations and custom fields can imitate a
/// name.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) resource_version: Cow<'a, str>,
}

impl Filter {
    /// Has the host leave out what it can, and include what the filter needs.
    pub(super) fn prepare(&self, query: &mut Query) {
        if let Self::Namespaces(tenant) = self {
            let ours = format!("{TENANT_LABEL}={}", tenant.name);
            let own = query
                .get("labelSelector")
                .filter(|selector| !selector.trim().is_empty());
            query.set(
                "labelSelector",
                own.map_or(ours.clone(), |selector| format!("{selector},{ours}")),
            );
        }
        if query.get("includeObject") == Some("None") {
            query.remove("includeObject");
        }
    }

    pub(in crate::api) fn shows_object(&self, json: &[u8]) -> Result<bool, Status> {
        Ok(self.shows(&Metadata::of(json)?))
    }

    /// The prefix alone decides: a resumed watch replays events from namespaces that no longer
    /// exist.
    pub(super) fn shows(&self, metadata: &Metadata<'_>) -> bool {
        match self {
            Self::InNamespaces(tenant) => tenant
                .names
                .namespace_to_virtual(&metadata.namespace)
                .is_some(),
            Self::Namespaces(tenant) => tenant.names.namespace_to_virtual(&metadata.name).is_some(),
            Self::Named(names) => names.iter().any(|name| *name == metadata.name),
        }
    }
}

impl<'a> Metadata<'a> {
    pub(super) fn of(object: &'a [u8]) -> Result<Self, Status> {
        Ok(serde_json::from_slice::<Object<'_>>(object)
            .map_err(unreadable)?
            .metadata)
    }

    pub(super) fn of_row(row: &'a [u8]) -> Result<Self, Status> {
        #[derive(Deserialize)]
        struct Row<'a> {
            #[serde(borrow)]
            object: Object<'a>,
        }
        Ok(serde_json::from_slice::<Row<'_>>(row)
            .map_err(unreadable)?
            .object
            .metadata)
    }
}
