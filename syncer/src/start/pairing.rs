//! Makes sure that the data folder and the host namespace belong together.
//!
//! If they do not, each side looks to the other as if everything had been deleted, claims included.

use kubeveil_controller::{Json, Key};

use super::{generation, secrets};
use crate::{
    Error,
    context::Context,
    error::Doing,
    names::markers,
    resources::{CLAIMS, NAMESPACES, PODS},
    switches::Switch,
};

/// On the Secret `NAME-certs`: the UID of the virtual `kube-system`, which no other data folder shares.
const CLUSTER_ID: &str = "kubeveil.dev/cluster-id";

/// Needs full caches. Once the two sides have been found to fit, the host remembers that.
pub(super) async fn check(context: &Context) -> Result<(), Error> {
    let system =
        context.inner.api(&NAMESPACES).get(&Key::cluster("kube-system")).await.doing("read kube-system")?;
    let id = system.ok_or("it is missing").doing("read kube-system")?.text("metadata.uid").to_owned();
    let mut secret = secrets::certs(context).await?;
    if secret.annotation(CLUSTER_ID) == id {
        if !context.options.discard_host_objects && generation::went_back(context, &secret)? {
            return Err(Error::OutdatedData);
        }
        return generation::advance(context, secret).await;
    }
    // One object in common is proof enough: the Secret was lost, and nothing else.
    if let Some(copies) = copies_if_all_unknown(context) {
        if let Some(example) = copies.iter().min().filter(|_| !context.options.discard_host_objects).cloned()
        {
            return Err(Error::UnknownHostObjects {
                name: context.names.cluster.clone(),
                count: copies.len(),
                example,
            });
        }
        let originals = placed_originals(context);
        if let Some(example) = originals.first().filter(|_| !context.options.discard_virtual_objects).cloned()
        {
            return Err(Error::UnknownVirtualObjects { count: originals.len(), example });
        }
    }
    secret["metadata"]["annotations"][CLUSTER_ID] = id.into();
    generation::advance(context, secret).await
}

fn copies_if_all_unknown(context: &Context) -> Option<Vec<String>> {
    let mut unknown = Vec::new();
    for copies in context.host.caches() {
        let resource = copies.api().resource();
        for copy in copies.keys().iter().filter_map(|key| copies.get(key)) {
            let Some(origin) = context.names.origin(resource, &copy) else { continue };
            let original = context.originals(resource).get(&origin);
            if original
                .is_some_and(|original| original.text("metadata.uid") == copy.annotation(markers::OBJECT_UID))
            {
                return None;
            }
            unknown.push(format!("{} {}", resource.kind, copy.text("metadata.name")));
        }
    }
    Some(unknown)
}

/// The claims and pods to which some host has given a volume or a node.
fn placed_originals(context: &Context) -> Vec<String> {
    let kinds = [(Switch::Claims, CLAIMS, "spec.volumeName"), (Switch::Pods, PODS, "spec.nodeName")];
    let mut placed = Vec::new();
    for (_, resource, place) in kinds.iter().filter(|kind| context.syncs(kind.0)) {
        let originals = context.originals(resource);
        let keys = originals
            .keys()
            .into_iter()
            .filter(|key| originals.get(key).is_some_and(|object| object.has(place)));
        placed.extend(keys.map(|key| format!("{} {key}", resource.kind)));
    }
    placed
}
