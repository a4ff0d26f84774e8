//! Makes sure that the data folder and the host namespace belong together.
//!
//! If they do not, each side looks to the other as if everything had been deleted, claims included.

use kubeveil_controller::{Json, Key, Resource};

use super::generation;
use crate::{
    Error,
    context::Context,
    credentials::KeysSecret,
    error::Doing,
    names::markers,
    resources::{CLAIMS, NAMESPACES, PODS},
};

/// On the Secret `NAME-certs`: the UID of the virtual `kube-system`, which no other data folder shares.
const CLUSTER_ID: &str = "kubeveil.dev/cluster-id";

/// `synced` has each resource that the host may have copies of, with whether its module has run. Once the two sides
/// have been found to fit, the host remembers that.
pub(crate) async fn check(context: &Context, synced: &[(Resource, bool)]) -> Result<(), Error> {
    let system =
        context.inner.api(&NAMESPACES).get(&Key::cluster("kube-system")).await.doing("read kube-system")?;
    let id = system.ok_or("it is missing").doing("read kube-system")?.text("metadata.uid").to_owned();
    let mut secret = KeysSecret::of(&context.host, &context.names).read().await?;
    if secret.annotation(CLUSTER_ID) == id {
        if !context.options.discard_host_objects && generation::went_back(context, &secret)? {
            return Err(Error::OutdatedData);
        }
        return generation::advance(context, secret).await;
    }
    // One object in common is proof enough: the Secret was lost, and nothing else.
    if let Some(copies) = copies_if_all_unknown(context, synced).await? {
        if let Some(example) = copies.iter().min().filter(|_| !context.options.discard_host_objects).cloned()
        {
            return Err(Error::UnknownHostObjects {
                name: context.names.cluster.clone(),
                count: copies.len(),
                example,
            });
        }
        let originals = placed_originals(context, synced).await?;
        if let Some(example) = originals.first().filter(|_| !context.options.discard_virtual_objects).cloned()
        {
            return Err(Error::UnknownVirtualObjects { count: originals.len(), example });
        }
    }
    secret["metadata"]["annotations"][CLUSTER_ID] = id.into();
    generation::advance(context, secret).await
}

async fn copies_if_all_unknown(
    context: &Context,
    synced: &[(Resource, bool)],
) -> Result<Option<Vec<String>>, Error> {
    let (names, mut unknown) = (&context.names, Vec::new());
    for (resource, has_run) in synced {
        let (api, action) =
            (context.host.api(resource), format!("compare the {} of both sides", resource.plural));
        let copies = match api.list_labelled(&names.host_namespace, &names.copies_selector(resource)).await {
            Err(error) if error.code() == Some(404) || (error.code() == Some(403) && !has_run) => continue,
            listed => listed.doing(&action)?,
        };
        for copy in copies {
            let Some(origin) = names.origin(resource, &copy) else { continue };
            let original = context.inner.api(resource).get(&origin).await.doing(&action)?;
            if original
                .is_some_and(|original| original.text("metadata.uid") == copy.annotation(markers::OBJECT_UID))
            {
                return Ok(None);
            }
            unknown.push(format!("{} {}", resource.kind, copy.text("metadata.name")));
        }
    }
    Ok(Some(unknown))
}

/// The claims and pods to which some host has given a volume or a node.
async fn placed_originals(context: &Context, synced: &[(Resource, bool)]) -> Result<Vec<String>, Error> {
    let kinds = [(CLAIMS, "spec.volumeName"), (PODS, "spec.nodeName")];
    let mut placed = Vec::new();
    for (resource, place) in kinds {
        if synced.iter().any(|entry| entry.0 == resource) {
            let originals =
                context.inner.api(&resource).list("").await.doing(format!("list {}", resource.plural))?;
            let originals = originals.iter().filter(|object| object.has(place));
            placed.extend(originals.map(|object| format!("{} {}", resource.kind, Key::of(object))));
        }
    }
    Ok(placed)
}
