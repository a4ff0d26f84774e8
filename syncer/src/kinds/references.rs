//! References between objects, and the guard that keeps two virtual names from sharing one host object.
//!
//! `a-x-b` in `c` and `a` in `b-x-c` have one host name. Whichever of a pod and its data comes later is refused,
//! so that a pod never mounts what belongs to another virtual namespace.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use kubeveil_translate::References;
use serde_json::Value;

use crate::{
    Names,
    context::Context,
    engine::Fault,
    names::markers,
    resources::{CLAIMS, CONFIG_MAPS, PODS, SECRETS},
    switches::Switch,
};

/// Links to what `object` names in its own namespace, on either side.
pub(super) fn links(references: &References, object: &Value) -> Vec<Link> {
    let (namespace, mut links) = (object.text("metadata.namespace"), Vec::new());
    references.visit(object, |resource, name| links.push(Link::new(resource, Key::new(namespace, name))));
    links
}

/// Queues each object of `resource` that `sources` start or stop referring to.
pub(super) fn follow_links(sources: &Cache, resource: &'static str, queue: &Queue) {
    let queue = queue.clone();
    sources.on_change(move |change| {
        change
            .links
            .iter()
            .filter(|link| link.resource == resource)
            .for_each(|link| queue.add(link.key.clone()));
    });
}

/// The guard as a pod or an Ingress needs it.
pub(super) struct Targets {
    names: Names,
    copies: Vec<Arc<Cache>>,
}

impl Targets {
    pub(super) fn new(context: &Context) -> Self {
        let kinds = [(Switch::Secrets, SECRETS), (Switch::ConfigMaps, CONFIG_MAPS), (Switch::Claims, CLAIMS)];
        let copies = kinds.iter().filter(|kind| context.syncs(kind.0)).map(|kind| context.copies(&kind.1));
        Self { names: context.names.clone(), copies: copies.collect() }
    }

    pub(super) fn check(&self, links: &[Link]) -> Result<(), Fault> {
        for Link { resource, key } in links {
            let Some(copies) = self.copies.iter().find(|cache| cache.api().resource().plural == *resource)
            else {
                continue;
            };
            let resource = copies.api().resource();
            let origin =
                copies.get(&self.names.host_key(key)).and_then(|copy| self.names.origin(resource, &copy));
            if let Some(other) = origin.filter(|origin| origin != key) {
                let kind = &resource.kind;
                return Err(Fault::Unfit(format!(
                    "{kind} {key} and {kind} {other} have the same host name; rename one"
                )));
            }
        }
        Ok(())
    }
}

/// The guard as a ConfigMap, a Secret or a claim needs it.
pub(super) struct Mounters {
    names: Names,
    host_pods: Option<Arc<Cache>>,
}

impl Mounters {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            names: context.names.clone(),
            host_pods: context.syncs(Switch::Pods).then(|| context.copies(&PODS)),
        }
    }

    pub(super) fn check(&self, resource: &Resource, plural: &'static str, key: &Key) -> Result<(), Fault> {
        let Some(pods) = &self.host_pods else { return Ok(()) };
        // The pods that share a link all passed this guard or the other, so one speaks for all.
        let pod =
            pods.first_linking(&Link::new(plural, self.names.host_key(key))).and_then(|pod| pods.get(&pod));
        match pod.filter(|pod| pod.label(markers::NAMESPACE) != key.namespace) {
            None => Ok(()),
            Some(pod) => Err(Fault::Unfit(format!(
                "{} {key} has the same host name as one that Pod {}/{} refers to; rename one",
                resource.kind,
                pod.label(markers::NAMESPACE),
                pod.annotation(markers::OBJECT_NAME),
            ))),
        }
    }
}
