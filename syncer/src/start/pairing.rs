//! Makes sure that the stored objects and the host namespace belong together.
//!
//! If they do not, each side looks to the other as if everything had been deleted, claims included.

use kubeveil_controller::{Json, Key, Resource, Scope};

use super::generation;
use crate::{
    Error,
    context::Context,
    credentials::KeysSecret,
    error::Doing,
    names::markers,
    resources::{CLAIMS, NAMESPACES, PODS, VOLUMES},
    store::Store,
};

/// On the Secret `NAME-certs`: the UID of the virtual `kube-system`, which no other data folder
/// shares.
const CLUSTER_ID: &str = "kubeveil.dev/cluster-id";

/// `synced` has each resource that the host may have copies of, with whether its module has run.
/// Once the two sides have been found to fit, the host remembers that.
pub(crate) async fn check(
    context: &Context,
    store: &Store,
    synced: &[(Resource, bool)],
) -> Result<(), Error> {
    let id = cluster_id(context).await?;
    let mut secret = KeysSecret::of(&context.host, &context.names).read().await?;
    let is_restored = store.is_restored().await?;
    let is_known = secret.annotation(CLUSTER_ID) == id;
    if !context.options.discard_host_objects {
        if is_restored {
            check_storage(context, synced).await?;
        } else if is_known && generation::went_back(store, &secret).await? {
            return Err(Error::OutdatedData);
        }
    }
    if is_restored
        && !context.options.discard_virtual_objects
        && synced.iter().any(|entry| entry.0 == CLAIMS)
    {
        check_claims(context).await?;
    }
    if !is_known {
        check_strangers(context, synced).await?;
    }
    secret["metadata"]["annotations"][CLUSTER_ID] = id.into();
    generation::advance(context, store, secret).await?;
    if is_restored {
        store.forget_restore().await
    } else {
        Ok(())
    }
}

/// Whether some replica's [`check`] has passed for these objects.
pub(super) async fn is_confirmed(context: &Context, store: &Store) -> Result<bool, Error> {
    let secret = KeysSecret::of(&context.host, &context.names).read().await?;
    Ok(secret.annotation(CLUSTER_ID) == cluster_id(context).await?
        && !store.is_restored().await?
        && !generation::went_back(store, &secret).await?)
}

async fn cluster_id(context: &Context) -> Result<String, Error> {
    let system = context
        .inner
        .api(&NAMESPACES)
        .get(&Key::cluster("kube-system"))
        .await
        .doing("read kube-system")?;
    Ok(system
        .ok_or("it is missing")
        .doing("read kube-system")?
        .text("metadata.uid")
        .to_owned())
}

/// Whoever restores a snapshot wants to lose what was made since, but may not have thought of the
/// data in it.
async fn check_storage(context: &Context, synced: &[(Resource, bool)]) -> Result<(), Error> {
    let storage: Vec<_> = synced
        .iter()
        .filter(|entry| [CLAIMS, VOLUMES].contains(&entry.0))
        .cloned()
        .collect();
    let newer = unknown_copies(context, &storage, false)
        .await?
        .unwrap_or_default();
    let count = newer.len();
    newer.into_iter().min().map_or(Ok(()), |example| {
        Err(Error::NewerStorage { count, example })
    })
}

/// A bound claim with no copy would be deleted inside, though its volume may be waiting for it.
async fn check_claims(context: &Context) -> Result<(), Error> {
    const ACTION: &str = "compare the claims of both sides";
    let copies = context.host.api(&CLAIMS);
    let mut lost = Vec::new();
    for claim in context.inner.api(&CLAIMS).list("").await.doing(ACTION)? {
        let key = Key::of(&claim);
        if claim.text("status.phase") == "Bound"
            && copies
                .get(&context.names.host_key(&key))
                .await
                .doing(ACTION)?
                .is_none()
        {
            lost.push(key.to_string());
        }
    }
    let count = lost.len();
    lost.into_iter()
        .min()
        .map_or(Ok(()), |example| Err(Error::LostClaims { count, example }))
}

/// For objects that the host does not remember.
async fn check_strangers(context: &Context, synced: &[(Resource, bool)]) -> Result<(), Error> {
    // One object in common is proof enough: the Secret was lost, and nothing else.
    if let Some(copies) = unknown_copies(context, synced, true).await? {
        if let Some(example) = copies
            .iter()
            .min()
            .filter(|_| !context.options.discard_host_objects)
            .cloned()
        {
            return Err(Error::UnknownHostObjects {
                name: context.names.cluster.clone(),
                count: copies.len(),
                example,
            });
        }
        let originals = placed_originals(context, synced).await?;
        if let Some(example) = originals
            .first()
            .filter(|_| !context.options.discard_virtual_objects)
            .cloned()
        {
            return Err(Error::UnknownVirtualObjects {
                count: originals.len(),
                example,
            });
        }
    }
    Ok(())
}

/// The copies that have no original. With `only_if_all`, `None` as soon as one has.
async fn unknown_copies(
    context: &Context,
    synced: &[(Resource, bool)],
    only_if_all: bool,
) -> Result<Option<Vec<String>>, Error> {
    let names = &context.names;
    let mut unknown = Vec::new();
    for (resource, has_run) in synced {
        let api = context.host.api(resource);
        let action = format!("compare the {} of both sides", resource.plural);
        let copies = match api
            .list_in(
                &Scope::namespace(&names.host_namespace)
                    .with_labels(names.copies_selector(resource)),
            )
            .await
        {
            Err(error) if error.code() == Some(404) || (error.code() == Some(403) && !has_run) => {
                continue;
            }
            listed => listed.doing(&action)?,
        };
        for copy in copies {
            let Some(origin) = names.origin(resource, &copy) else {
                continue;
            };
            let original = context
                .inner
                .api(resource)
                .get(&origin)
                .await
                .doing(&action)?;
            let uid = copy.annotation(markers::OBJECT_UID);
            match original.is_some_and(|original| original.text("metadata.uid") == uid) {
                true if only_if_all => return Ok(None),
                true => {}
                false => unknown.push(format!("{} {}", resource.kind, copy.text("metadata.name"))),
            }
        }
    }
    Ok(Some(unknown))
}

/// The claims and pods to which some host has given a volume or a node.
async fn placed_originals(
    context: &Context,
    synced: &[(Resource, bool)],
) -> Result<Vec<String>, Error> {
    let kinds = [(CLAIMS, "spec.volumeName"), (PODS, "spec.nodeName")];
    let mut placed = Vec::new();
    for (resource, place) in kinds {
        if synced.iter().any(|entry| entry.0 == resource) {
            let originals = context
                .inner
                .api(&resource)
                .list("")
                .await
                .doing(format!("list {}", resource.plural))?;
            let originals = originals.iter().filter(|object| object.has(place));
            placed.extend(originals.map(|object| format!("{} {}", resource.kind, Key::of(object))));
        }
    }
    Ok(placed)
}
