//! Deletes all of a tenant's CRDs, whatever its operators have left behind.

use std::time::{Duration, UNIX_EPOCH};

use kubeveil_controller::{Json, Resource, Scope};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::host_conversion::{HostConversion, remove_note};
use crate::host::resources::DEFINITIONS;
use crate::host::{Client, HostError, Outcome};
use crate::model::api_groups::owner_of_definition;
use crate::model::labels::OWNER_LABEL;
use crate::model::schema::definition::{STRATEGY, VERSIONS, open_version};
use crate::model::stored::STORED_DOMAIN;
use crate::model::tenant::TenantName;

/// By this the host deletes a CRD's objects before the CRD.
pub(crate) const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

const FINALIZERS: &str = "metadata.finalizers";

const STORAGE_TIMEOUT: Duration = Duration::from_secs(3);
const STORAGE_PAUSE: Duration = Duration::from_millis(200);
/// Each restart of a deletion starts a round of the reconciler, which must not restart it at once.
const SECONDS_BETWEEN_RESTARTS: u64 = 5;

/// Takes the deletion one step further. Returns the host's name of a CRD that was still there.
pub(crate) async fn remove_definitions(
    client: &Client,
    tenant: &TenantName,
) -> Result<Option<String>, HostError> {
    let owned = Scope::labelled(format!("{OWNER_LABEL}={tenant}"));
    let listed = client
        .api(&DEFINITIONS)
        .metadata_only()
        .select(owned)
        .await?;
    let names = listed.iter().map(Json::name);
    let names =
        Vec::from_iter(names.filter(|name| owner_of_definition(name).as_ref() == Some(tenant)));

    let mut outcome = Ok(());
    for name in &names {
        outcome = outcome.and(remove(client, name).await.unless_raced().map(drop));
    }
    outcome.map(|()| names.first().map(|name| (*name).to_owned()))
}

async fn remove(client: &Client, name: &str) -> Result<(), HostError> {
    let definitions = client.api(&DEFINITIONS);
    let Some(mut crd) = definitions.get(name).await? else {
        return Ok(());
    };
    let before = crd.clone();
    disarm(&mut crd);
    if crd != before {
        definitions.replace(&crd).await?;
    }
    let objects = resource_of(&crd);
    // From here on the host takes no new object, and no new finalizer on a deleted one.
    if !crd.is_terminating() {
        await_storage(client, &objects).await;
        definitions
            .delete_if(name, json!({"uid": crd.uid()}))
            .await?;
    } else if is_stalled(&crd) {
        restart_deletion(client, name).await?;
    }

    let mut held = Vec::new();
    let keep_held = |object: Value| {
        if object.has(FINALIZERS) {
            held.push((object.namespace().to_owned(), object.name().to_owned()));
        }
    };
    client
        .api(&objects)
        .metadata_only()
        .for_each(Scope::default(), keep_held)
        .await?;

    let released = json!({"metadata": {"finalizers": null}});
    for (namespace, name) in held {
        let api = client.api(&objects).within(&namespace);
        api.merge(&name, &released).await.unless(404)?;
    }
    Ok(())
}

/// A change of a CRD restarts its storage, and the host's deletion fails until that is ready. A kind
/// that never gets ready must be deleted all the same.
async fn await_storage(client: &Client, objects: &Resource) {
    let api = client.api(objects).metadata_only();
    let ready = async {
        // With a selector, the host answers from the cache that its deletion reads too.
        while api
            .select(Scope::labelled(OWNER_LABEL.to_owned()))
            .await
            .unless(404)
            .is_err()
        {
            sleep(STORAGE_PAUSE).await;
        }
    };
    timeout(STORAGE_TIMEOUT, ready).await.ok();
}

pub(super) fn is_stalled(crd: &Value) -> bool {
    let mut conditions = crd.items("status.conditions").iter();
    conditions.any(|condition| condition["reason"] == "InstanceDeletionFailed")
}

/// After a failure, the host may not try again until the CRD changes.
pub(super) async fn restart_deletion(client: &Client, name: &str) -> Result<(), HostError> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let rounded = now - now % SECONDS_BETWEEN_RESTARTS;
    let annotations = json!({format!("{STORED_DOMAIN}retried"): rounded.to_string()});
    let patch = json!({"metadata": {"annotations": annotations}});
    client
        .api(&DEFINITIONS)
        .merge(name, &patch)
        .await
        .unless(404)
        .map(drop)
}

/// Takes from a CRD all that could refuse a write of its objects, or hold the CRD itself.
fn disarm(crd: &mut Value) {
    HostConversion::Plain.put_on(crd);
    crd.set(STRATEGY, "None");
    remove_note(crd, STRATEGY);
    crd.retain(FINALIZERS, |finalizer| finalizer == CLEANUP_FINALIZER);
    for version in crd.items_mut(VERSIONS) {
        *version = open_version(version.text("name"), true, version["storage"] == true);
    }
}

fn resource_of(crd: &Value) -> Resource {
    let version = crd
        .items(VERSIONS)
        .iter()
        .find(|version| version["storage"] == true)
        .map_or("", |version| version.text("name"));
    Resource::new(
        format!("{}/{version}", crd.text("spec.group")),
        crd.text("spec.names.kind").into(),
        crd.text("spec.names.plural").into(),
        crd.at("spec.scope") == "Namespaced",
    )
}
