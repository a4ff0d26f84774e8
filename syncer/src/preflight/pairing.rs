//! Makes sure that the stored objects and the host namespace belong together.
//!
//! If they do not, each side looks to the other as if everything had been deleted, claims included.

use kubeveil_controller::{Json, Key, Resource};
use serde_json::Value;

use super::generation;
use crate::{
    Error,
    context::Context,
    credentials::KeysSecret,
    error::Doing,
    names::markers,
    resources::{CLAIMS, NAMESPACES, PODS, VOLUMES, paths},
    store::{Note, Store},
};

/// On the Secret `NAME-certs`: the UID of the virtual `kube-system`, which no other data folder
/// shares.
pub(crate) const CLUSTER_ID: &str = "kubeveil.dev/cluster-id";

/// A resource of which the host may have copies.
pub(crate) struct CopiedResource {
    pub(crate) resource: Resource,
    /// Whether a module has really run for it. If none has, the syncer may lack the right to list.
    pub(crate) has_run: bool,
}

/// What the host is known to lack, though the virtual cluster has it as placed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absent {
    Nothing,
    /// After a pause.
    Pods,
    /// For a new clone.
    PodsAndClaims,
}

/// Fails unless the two sides fit. Once they have been found to, the host remembers that.
pub(crate) async fn check(
    context: &Context,
    store: &Store,
    copied: &[CopiedResource],
    absent: Absent,
) -> Result<(), Error> {
    let options = &context.options;
    let id = cluster_id(context).await?;
    let mut secret = KeysSecret::of(&context.host, &context.names).read().await?;
    let is_restored = store.is_restored().await?;
    let is_known = secret.annotation(CLUSTER_ID) == id;

    if !options.discard_host_objects {
        if is_restored {
            check_storage(context, copied).await?;
        } else if is_known && generation::went_back(store, &secret).await? {
            return Err(Error::OutdatedData);
        }
    }

    let needs_claims = is_restored && absent != Absent::PodsAndClaims;
    if needs_claims && !options.discard_virtual_objects && includes(copied, &CLAIMS) {
        check_claims(context).await?;
    }
    if !is_known {
        check_unknown_data(context, copied, absent).await?;
    }

    secret["metadata"]["annotations"][CLUSTER_ID] = id.into();
    generation::advance(context, store, secret).await?;
    if is_restored {
        store.forget_restore().await?;
    }
    Ok(())
}

fn includes(copied: &[CopiedResource], resource: &Resource) -> bool {
    copied.iter().any(|entry| entry.resource == *resource)
}

/// Whether some replica's [`check`] has passed for these objects.
pub(crate) async fn is_confirmed(context: &Context, store: &Store) -> Result<bool, Error> {
    let secret = KeysSecret::of(&context.host, &context.names).read().await?;
    Ok(secret.annotation(CLUSTER_ID) == cluster_id(context).await?
        && !store.is_restored().await?
        && store.read(Note::Arrival).await?.is_none()
        && !generation::went_back(store, &secret).await?)
}

async fn cluster_id(context: &Context) -> Result<String, Error> {
    const ACTION: &str = "read kube-system";
    let namespaces = context.virtual_cluster.api(&NAMESPACES);
    let found = namespaces
        .get(&Key::cluster("kube-system"))
        .await
        .doing(ACTION)?;
    let namespace = found.ok_or("it is missing").doing(ACTION)?;
    Ok(namespace.uid().to_owned())
}

/// Whoever restores a snapshot wants to lose what was made since, but may not have thought of the
/// data in it.
async fn check_storage(context: &Context, copied: &[CopiedResource]) -> Result<(), Error> {
    let mut newer = Vec::new();
    for entry in copied {
        if ![CLAIMS, VOLUMES].contains(&entry.resource) {
            continue;
        }
        for copy in copies(context, entry).await? {
            if !has_original(context, &entry.resource, &copy).await? {
                newer.push(format!("{} {}", entry.resource.kind, copy.name()));
            }
        }
    }

    let count = newer.len();
    match newer.into_iter().min() {
        Some(example) => Err(Error::NewerStorage { count, example }),
        None => Ok(()),
    }
}

/// A bound claim with no copy would be deleted inside, though its volume may be waiting for it.
async fn check_claims(context: &Context) -> Result<(), Error> {
    const ACTION: &str = "compare the claims of both sides";
    let copies = context.host.api(&CLAIMS);
    let mut lost = Vec::new();
    for claim in context
        .virtual_cluster
        .api(&CLAIMS)
        .list("")
        .await
        .doing(ACTION)?
    {
        let key = Key::of(&claim);
        let host_key = context.names.host_key(&key);
        let is_bound = claim.text(paths::PHASE) == "Bound";
        if is_bound && copies.get(&host_key).await.doing(ACTION)?.is_none() {
            lost.push(key.to_string());
        }
    }

    let count = lost.len();
    lost.into_iter()
        .min()
        .map_or(Ok(()), |example| Err(Error::LostClaims { count, example }))
}

/// Checks data whose ID the host does not remember.
async fn check_unknown_data(
    context: &Context,
    copied: &[CopiedResource],
    absent: Absent,
) -> Result<(), Error> {
    let mut unknown = Vec::new();
    for entry in copied {
        for copy in copies(context, entry).await? {
            // One object in common is proof enough: the Secret was lost, and nothing else.
            if has_original(context, &entry.resource, &copy).await? {
                return Ok(());
            }
            unknown.push(format!("{} {}", entry.resource.kind, copy.name()));
        }
    }

    if !context.options.discard_host_objects
        && let Some(example) = unknown.iter().min()
    {
        return Err(Error::UnknownHostObjects {
            name: context.names.cluster.clone(),
            count: unknown.len(),
            example: example.clone(),
        });
    }

    let placed = placed_originals(context, copied, absent).await?;
    if !context.options.discard_virtual_objects
        && let Some(example) = placed.first()
    {
        return Err(Error::UnknownVirtualObjects {
            count: placed.len(),
            example: example.clone(),
        });
    }
    Ok(())
}

/// The host's copies of one resource.
async fn copies(context: &Context, entry: &CopiedResource) -> Result<Vec<Value>, Error> {
    match context
        .host
        .list_copies(&context.names, &entry.resource)
        .await
    {
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        Err(error) if error.code() == Some(403) && !entry.has_run => Ok(Vec::new()),
        listed => {
            let mut objects = listed.doing(comparing(&entry.resource))?;
            objects.retain(|object| context.names.origin(&entry.resource, object).is_some());
            Ok(objects)
        }
    }
}

/// Whether the virtual cluster has the very object that `copy` was made from.
async fn has_original(context: &Context, resource: &Resource, copy: &Value) -> Result<bool, Error> {
    let Some(key) = context.names.origin(resource, copy) else {
        return Ok(false);
    };
    let original = context
        .virtual_cluster
        .api(resource)
        .get(&key)
        .await
        .doing(comparing(resource))?;
    Ok(original.is_some_and(|original| original.uid() == copy.annotation(markers::OBJECT_UID)))
}

fn comparing(resource: &Resource) -> String {
    format!("compare the {} of both sides", resource.plural)
}

/// The claims and pods to which some host has given a volume or a node.
async fn placed_originals(
    context: &Context,
    copied: &[CopiedResource],
    absent: Absent,
) -> Result<Vec<String>, Error> {
    let kinds = match absent {
        Absent::Nothing => vec![(CLAIMS, paths::VOLUME_NAME), (PODS, paths::NODE_NAME)],
        Absent::Pods => vec![(CLAIMS, paths::VOLUME_NAME)],
        Absent::PodsAndClaims => Vec::new(),
    };
    let mut placed = Vec::new();
    for (resource, place) in kinds {
        if includes(copied, &resource) {
            let originals = context
                .virtual_cluster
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
