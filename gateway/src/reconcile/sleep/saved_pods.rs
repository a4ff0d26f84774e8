//! Keeps the pods that no workload would make again, from before their deletion until they are back.
//!
//! Each is a ControllerRevision in our own namespace, which holds any JSON and means nothing to
//! the host. In the tenant's namespace, whoever could edit it would make pods by our account.

use std::cmp::Reverse;

use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::{Awaited, Sleeper};
use crate::directory::TenantEntry;
use crate::host::resources::{NAMESPACES, PODS, REVISIONS};
use crate::host::{Api, Client, HostError, Outcome};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::tenant::AdoptionPhase;
use crate::model::workload::HOSTS_POD_FIELDS;

/// Has the Tenant's UID, so that a later tenant of the same name gets none of these pods.
const TENANT_UID_LABEL: &str = "kubeveil.dev/sleeping-tenant";
const KEPT_METADATA: [&str; 7] = [
    "annotations",
    "finalizers",
    "generateName",
    "labels",
    "name",
    "namespace",
    "ownerReferences",
];

impl Sleeper {
    pub(super) async fn save_pod(
        &self,
        tenant: &TenantEntry,
        mut pod: Value,
    ) -> Result<(), HostError> {
        tenant.spec().placement.take_off(&mut pod["spec"]);
        let record = json!({
            "metadata": {
                "name": format!("kubeveil-pod-{}", pod.uid()),
                "labels": {TENANT_UID_LABEL: tenant.uid},
                "ownerReferences": [tenant.object().owner_reference()],
            },
            "revision": 1,
            "data": {
                "namespaceUid": self.namespace_uid(pod.namespace()).await?,
                "podUid": pod.uid(),
                "pod": manifest(pod),
            },
        });
        records(&self.client)
            .create(&record)
            .await
            .unless(409)
            .map(drop)
    }

    /// A pod that the host refuses keeps its record, and holds up no other.
    pub(super) async fn restore_pods(&self, tenant: &TenantEntry) -> Result<Awaited, HostError> {
        let records = records_of(&self.client, tenant).await?;
        let mut awaited = None;
        for record in &records {
            let restored = self.restore_pod(tenant, record.name()).await;
            awaited = awaited.or(restored.unwrap_or_else(|error| Some(error.to_string())));
        }
        Ok(awaited)
    }

    async fn restore_pod(
        &self,
        tenant: &TenantEntry,
        record_name: &str,
    ) -> Result<Awaited, HostError> {
        let Some(record) = records(&self.client).get(record_name).await? else {
            return Ok(None);
        };
        let pod = record.at("data.pod");
        let namespace = pod.namespace();
        // The release brings it back.
        if tenant.object().adoption_phase(namespace) == Some(AdoptionPhase::Leaving) {
            return Ok(None);
        }
        let namespaces = self.directory.namespaces_of(&tenant.name);
        let is_tenants = namespaces.iter().any(|(name, _)| name == namespace);
        if is_tenants
            && self
                .namespace_uid(namespace)
                .await?
                .is_some_and(|uid| uid == record.text("data.namespaceUid"))
        {
            let api = self.client.api(&PODS).within(namespace);
            match api.get(pod.name()).await? {
                None => drop(api.create(pod).await?),
                Some(live) if live.is_terminating() && live.uid() == record.text("data.podUid") => {
                    return Ok(Some(format!(
                        "waiting for the old pod {namespace}/{} to go",
                        pod.name()
                    )));
                }
                // It was never deleted, or it is back, or the tenant has made another of its name.
                Some(_) => {}
            }
        }
        records(&self.client)
            .delete(record_name)
            .await
            .map(|()| None)
    }

    /// `None` for a namespace that is gone or going.
    async fn namespace_uid(&self, name: &str) -> Result<Option<String>, HostError> {
        let found = self.client.api(&NAMESPACES).get(name).await?;
        Ok(found
            .filter(|found| !found.is_terminating())
            .map(|found| found.uid().to_owned()))
    }
}

/// Brings back the pods of a namespace that has been released while its tenant slept.
pub(super) async fn restore_released(
    client: &Client,
    tenant: &TenantEntry,
    namespace_uid: &str,
) -> Result<(), HostError> {
    for listed in records_of(client, tenant).await? {
        let record = records(client).get(listed.name()).await?;
        let Some(record) = record.filter(|one| one.text("data.namespaceUid") == namespace_uid)
        else {
            continue;
        };
        let pod = record.at("data.pod");
        match client
            .api(&PODS)
            .within(pod.namespace())
            .create(pod)
            .await
            .unless(409)
        {
            // A refusal must not keep the namespace with the tenant for ever.
            Err(error) if error.is(403) || error.is(422) => {
                tracing::warn!(
                    tenant = tenant.name.as_str(),
                    "a sleeping pod is lost: {error}"
                );
            }
            created => drop(created?),
        }
        records(client).delete(listed.name()).await?;
    }
    Ok(())
}

/// Their metadata, the latest first, since of two pods with one name the later must win.
async fn records_of(client: &Client, tenant: &TenantEntry) -> Result<Vec<Value>, HostError> {
    let saved = Scope::labelled(format!("{TENANT_UID_LABEL}={}", tenant.uid));
    let mut all = records(client).metadata_only().select(saved).await?;
    all.sort_by_key(|record| Reverse(record.text("metadata.creationTimestamp").to_owned()));
    Ok(all)
}

fn records(client: &Client) -> Api {
    client.api(&REVISIONS).within(SYSTEM_NAMESPACE)
}

/// What makes the pod again.
fn manifest(mut pod: Value) -> Value {
    let mut manifest = json!({"apiVersion": "v1", "kind": "Pod", "spec": pod["spec"].take()});
    for field in HOSTS_POD_FIELDS {
        manifest["spec"].remove(field);
    }
    for field in KEPT_METADATA {
        manifest["metadata"].set(field, pod["metadata"].remove(field));
    }
    manifest
}
