//! A count of what a tenant really has.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kubeveil_controller::{Json, Resource, Scope};
use serde_json::Value;

use super::amount::{self, Amounts};
use super::usage;
use crate::host::Client;
use crate::host::resources::NAMESPACES;
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::{Ledger, Quantities, TenantName};

const PARALLEL_LISTS: usize = 4;

/// The resourceVersion that was counted, by UID.
type Versions = HashMap<String, String>;

pub(super) struct Recount {
    /// The ledger as it was before the first list.
    pub(super) basis: Ledger,
    /// The plurals that were listed.
    pub(super) resources: Vec<&'static str>,
    pub(super) began: Timestamp,
    pub(super) used: Amounts,
    pub(super) versions: Versions,
}

impl Recount {
    /// Lists from the host itself, since any watch may lag.
    pub(super) async fn take(
        client: &Client,
        tenant: &TenantName,
        quota: &Quantities,
        basis: Ledger,
    ) -> Result<Self> {
        let resources = usage::counted_resources(quota);
        let began = Timestamp::now();
        let selector = format!("{TENANT_LABEL}={tenant}");
        let namespaces = client
            .api(&NAMESPACES)
            .metadata_only()
            .select(Scope::labelled(selector))
            .await?;

        let mut lists = Vec::new();
        for namespace in &namespaces {
            for &plural in &resources {
                lists.push(count(client, namespace.name(), plural));
            }
        }
        let mut lists = stream::iter(lists).buffer_unordered(PARALLEL_LISTS);

        let mut used = Amounts::new();
        let mut versions = Versions::new();
        while let Some((amounts, counted)) = lists.try_next().await? {
            amount::add(&mut used, &amounts);
            versions.extend(counted);
        }
        drop(lists);

        Ok(Self {
            basis,
            resources,
            began,
            used,
            versions,
        })
    }
}

/// Object by object, since a tenant decides how many there are, and each is large as a JSON tree.
async fn count(
    client: &Client,
    namespace: &str,
    plural: &'static str,
) -> Result<(Amounts, Versions)> {
    let mut used = Amounts::new();
    let mut versions = Versions::new();
    let add = |object: Value| {
        amount::add(&mut used, &usage::of(plural, &object)?);
        versions.insert(object.uid().into(), object.resource_version().into());
        anyhow::Ok(())
    };
    let api = client.api(&Resource::namespaced("v1", "", plural));
    api.untyped()
        .for_each(&Scope::namespace(namespace), add)
        .await?;
    Ok((used, versions))
}
