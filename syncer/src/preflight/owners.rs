//! The owners of the claims on the host, which decide what can delete them.

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use crate::{
    Error, Names,
    context::{Cluster, Context},
    error::Doing,
    resources::{CLAIMS, CONFIG_MAPS, paths},
};

/// The reference to the ConfigMap of `--delete-claims-with`.
pub(crate) async fn config_map(host: &Cluster, names: &Names, name: &str) -> Result<Value, Error> {
    let action = format!("read the host ConfigMap {name} of --delete-claims-with");
    let found = host
        .api(&CONFIG_MAPS)
        .get(&names.on_host(name))
        .await
        .doing(&action)?;
    let found = found.ok_or("there is none").doing(action)?;
    Ok(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": found.at(paths::UID)}))
}

/// Gives each claim the owners that the flags ask for, whatever release or flags made it.
pub(crate) async fn update_claims(context: &Context) -> Result<(), Error> {
    let claims = match context.host.list_copies(&context.names, &CLAIMS).await {
        // A syncer that has no rights on claims has made none.
        Err(error) if error.code() == Some(403) => return Ok(()),
        listed => listed.doing("list the host's claims")?,
    };
    for claim in claims {
        if context.names.origin(&CLAIMS, &claim).is_some() {
            let action = format!("set the owners of the host's claim {}", Key::of(&claim));
            update_claim(context, claim).await.doing(action)?;
        }
    }
    Ok(())
}

/// Tries again for as long as somebody else writes the claim first.
async fn update_claim(context: &Context, claim: Value) -> Result<(), kubeveil_controller::Error> {
    let api = context.host.api(&CLAIMS);
    let key = Key::of(&claim);
    let mut latest = Some(claim);
    while let Some(changed) = latest.and_then(|claim| with_owners(context, claim)) {
        match api.replace(&changed, "").await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => latest = api.get(&key).await?,
            written => return written.map(drop),
        }
    }
    Ok(())
}

/// The claim with the owners that the flags ask for, or `None` if it has them already.
fn with_owners(context: &Context, mut claim: Value) -> Option<Value> {
    let is_ours = |owner: &&Value| {
        owner["kind"] == "ConfigMap"
            || (owner["kind"] == "Service" && owner["name"] == context.owner.name)
    };
    let before = claim.items(paths::OWNER_REFERENCES);
    let others = before.iter().filter(|owner| !is_ours(owner)).cloned();
    let after = Vec::from_iter(others.chain(context.owner.owners_of_claims()));
    (after != before).then(|| {
        claim.set(paths::OWNER_REFERENCES, after);
        claim
    })
}
