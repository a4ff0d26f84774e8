//! A count of what a tenant really has.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kubeveil_controller::{Api, Json, Resource};

use super::amount::{self, Amounts};
use super::{Ledger, usage};
use crate::host::objects::NAMESPACES;
use crate::tenant::{Quantities, TENANT_LABEL, TenantName};

const PARALLEL_LISTS: usize = 4;

pub(super) struct Census {
    /// The ledger, the limits and the time from before the first list.
    pub(super) basis: Ledger,
    pub(super) resources: Vec<&'static str>,
    pub(super) began: Timestamp,
    pub(super) used: Amounts,
    /// The resourceVersion that was counted, by UID.
    pub(super) versions: HashMap<String, String>,
}

impl Census {
    /// It asks the host itself, since any watch may lag.
    pub(super) async fn take(
        client: &Client,
        tenant: &TenantName,
        quota: &Quantities,
        basis: Ledger,
    ) -> Result<Self> {
        let (resources, began) = (usage::counted_resources(quota), Timestamp::now());
        let selector = format!("{TENANT_LABEL}={tenant}");
        let namespaces = Api::new(client.clone(), NAMESPACES).list_labelled("", &selector).await?;
        let mut lists = Vec::new();
        for namespace in namespaces.iter().map(|namespace| namespace.text("metadata.name")) {
            lists.extend(resources.iter().map(|&plural| {
                let api = Api::new(client.clone(), Resource::namespaced("v1", "", plural));
                async move { api.list(namespace).await.map(|objects| (plural, objects)) }
            }));
        }
        let mut lists = stream::iter(lists).buffer_unordered(PARALLEL_LISTS);
        let (mut used, mut versions) = (Amounts::new(), HashMap::new());
        while let Some((plural, objects)) = lists.try_next().await? {
            for object in objects {
                amount::add(&mut used, &usage::of(plural, &object)?);
                versions.insert(
                    object.text("metadata.uid").into(),
                    object.text("metadata.resourceVersion").into(),
                );
            }
        }
        drop(lists);
        Ok(Self { basis, resources, began, used, versions })
    }
}
