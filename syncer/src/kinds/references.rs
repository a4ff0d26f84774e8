//! References between objects. The engine's guard checks the side that refers, and this file the side that is mounted.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use kubeveil_translate::References;
use serde_json::Value;

use crate::{Names, context::Context, engine::Fault, names::markers, resources::PODS, switches::Switch};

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

/// Holds back a ConfigMap, a Secret or a claim whose host name another namespace's pod refers to.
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
        // The pods that share a link all passed the engine's guard, so one speaks for all.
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
