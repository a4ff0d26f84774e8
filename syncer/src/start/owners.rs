//! The owners of the claims on the host, which decide what can delete them.

use kubeveil_controller::{Json, Key, Scope};
use serde_json::{Value, json};

use crate::{
    Error, Names,
    context::{Context, Side},
    error::Doing,
    resources::{CLAIMS, CONFIG_MAPS},
};

/// The reference to the ConfigMap of `--delete-claims-with`.
pub(super) async fn installation(host: &Side, names: &Names, name: &str) -> Result<Value, Error> {
    let action = format!("read the host ConfigMap {name} of --delete-claims-with");
    let found = host
        .api(&CONFIG_MAPS)
        .get(&names.on_host(name))
        .await
        .doing(&action)?;
    let found = found.ok_or("there is none").doing(action)?;
    Ok(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": found.at("metadata.uid")}),
    )
}

/// Gives each claim the owners that the flags ask for, whatever release or flags made it.
pub(crate) async fn settle(context: &Context) -> Result<(), Error> {
    let api = context.host.api(&CLAIMS);
    let names = &context.names;
    let claims = match api
        .list_in(
            &Scope::namespace(&names.host_namespace).with_labels(names.copies_selector(&CLAIMS)),
        )
        .await
    {
        // A syncer that has no rights on claims has made none.
        Err(error) if error.code() == Some(403) => return Ok(()),
        listed => listed.doing("list the host's claims")?,
    };
    for claim in claims
        .iter()
        .filter(|claim| names.origin(&CLAIMS, claim).is_some())
    {
        let key = Key::of(claim);
        let mut latest = Some(claim.clone());
        let action = format!("set the owners of the host's claim {key}");
        while let Some(changed) = latest.and_then(|claim| with_owners(context, claim)) {
            latest = match api.replace(&changed, "").await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => {
                    api.get(&key).await.doing(&action)?
                }
                written => written.map(|_| None).doing(&action)?,
            };
        }
    }
    Ok(())
}

/// `None` if it has them already.
fn with_owners(context: &Context, mut claim: Value) -> Option<Value> {
    let is_ours = |owner: &&Value| {
        owner["kind"] == "ConfigMap"
            || (owner["kind"] == "Service" && owner["name"] == context.anchor.name)
    };
    let before = claim.items("metadata.ownerReferences");
    let others = before.iter().filter(|owner| !is_ours(owner)).cloned();
    let after = Vec::from_iter(others.chain(context.anchor.owners_of_claims()));
    (after != before).then(|| {
        claim.set("metadata.ownerReferences", after);
        claim
    })
}
