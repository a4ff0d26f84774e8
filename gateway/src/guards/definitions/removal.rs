//! Deletes all of a tenant's CRDs, whatever its operators have left behind.

use kubeveil_controller::{Json, Resource, Scope};
use serde_json::{Value, json};

use super::conversion::set_relay;
use crate::host::resources::DEFINITIONS;
use crate::host::{Client, HostError, Outcome};
use crate::model::api_groups::owner_of_definition;
use crate::model::labels::OWNER_LABEL;
use crate::model::schema::definition::{STRATEGY, VERSIONS};
use crate::model::stored::STORED_DOMAIN;
use crate::model::tenant::TenantName;

/// By this the host deletes a CRD's objects before the CRD.
pub(crate) const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

const FINALIZERS: &str = "metadata.finalizers";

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
    // From here on the host takes no new object, and no new finalizer on a deleted one.
    if !crd.is_terminating() {
        definitions
            .delete_if(name, json!({"uid": crd.uid()}))
            .await?;
    }

    let objects = resource_of(&crd);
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

/// Takes from a CRD all that could refuse a write of its objects, or hold the CRD itself.
fn disarm(crd: &mut Value) {
    set_relay(crd, None);
    crd.set(STRATEGY, "None");
    if let Some(Value::Object(annotations)) = crd.at_mut("metadata.annotations") {
        annotations.remove(&format!("{STORED_DOMAIN}{STRATEGY}"));
    }
    crd.retain(FINALIZERS, |finalizer| finalizer == CLEANUP_FINALIZER);
    for version in crd.items_mut(VERSIONS) {
        *version = json!({
            "name": version["name"],
            "served": true,
            "storage": version["storage"],
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        });
    }
}

fn resource_of(crd: &Value) -> Resource {
    let version = crd
        .items(VERSIONS)
        .first()
        .map_or("", |version| version.text("name"));
    Resource::new(
        format!("{}/{version}", crd.text("spec.group")),
        crd.text("spec.names.kind").into(),
        crd.text("spec.names.plural").into(),
        crd.at("spec.scope") == "Namespaced",
    )
}
