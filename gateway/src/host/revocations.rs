//! The revocations of deleted tenants that have a backup, in the ConfigMap
//! `kubeveil-revocations-TENANT`.
//!
//! A backup cannot know of a revocation that came after it. So a restored tenant takes over the
//! credentials of a deleted one only along with what this record says. It has a key for each UID
//! that no living tenant answers for, with the revocations in force when the last such tenant went.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::api::Api;
use super::client::Client;
use super::error::{HostError, Outcome};
use super::resources::CONFIG_MAPS;
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::tenant::{Tenant, TenantName};

/// For each user, the time up to which issued credentials are refused.
pub(crate) type Revocations = BTreeMap<String, MicroTime>;

/// Makes an empty record. A tenant without one leaves nothing behind.
pub(crate) async fn open(client: &Client, name: &TenantName) -> Result<(), HostError> {
    let empty = json!({"metadata": {"name": record_of(name)}});
    api(client).create(&empty).await.unless(409).map(drop)
}

/// For a tenant that is about to go. Its finalizer comes off only if it has not changed since, so
/// no later revocation is missed.
pub(crate) async fn keep(
    client: &Client,
    name: &TenantName,
    tenant: &Tenant,
) -> Result<(), HostError> {
    let revocations = tenant.status.clone().unwrap_or_default().revocations;
    let text = json!(revocations).to_string();
    write(
        client,
        name,
        tenant.credential_uids().map(|uid| (uid, json!(text))),
    )
    .await
}

/// What was revoked in each deleted tenant of this name, by UID.
pub(crate) async fn read(
    client: &Client,
    name: &TenantName,
) -> Result<BTreeMap<String, Revocations>> {
    let record = api(client).get(&record_of(name)).await?.unwrap_or_default();
    let parsed = record
        .entries("data")
        .map(|(uid, text)| Ok((uid.into(), serde_json::from_str(text)?)));
    parsed
        .collect::<Result<_>>()
        .with_context(|| format!("the ConfigMap {} is damaged", record_of(name)))
}

/// For UIDs that a living tenant answers for again. If it is removed by force, nothing is known.
pub(crate) async fn forget(
    client: &Client,
    name: &TenantName,
    uids: &[String],
) -> Result<(), HostError> {
    write(client, name, uids.iter().map(|uid| (uid, Value::Null))).await
}

async fn write(
    client: &Client,
    name: &TenantName,
    entries: impl Iterator<Item = (&String, Value)>,
) -> Result<(), HostError> {
    let patch = json!({"data": BTreeMap::from_iter(entries)});
    api(client)
        .merge(&record_of(name), &patch)
        .await
        .unless(404)
        .map(drop)
}

fn record_of(tenant: &TenantName) -> String {
    format!("kubeveil-revocations-{tenant}")
}

fn api(client: &Client) -> Api {
    client.api(&CONFIG_MAPS).within(SYSTEM_NAMESPACE)
}
