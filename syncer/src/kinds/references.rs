//! References between objects. The engine's guard checks the side that refers, and this file the
//! side that is mounted.

use std::sync::Arc;

use crate::reference_fields::References;
use kubeveil_controller::{Api, Cache, Json, Key, Link, Queue, Resource, Scope};
use serde_json::Value;

use crate::{Names, context::Context, engine::Fault, names::markers, resources::PODS};

/// Links to what `object` names in its own namespace, on either side.
pub(super) fn links(references: &References, object: &Value) -> Vec<Link> {
    let namespace = object.text("metadata.namespace");
    let mut links = Vec::new();
    references.visit(object, |resource, name| {
        links.push(Link::new(resource, Key::new(namespace, name)))
    });
    links
}

/// Indexes `sources` by those of their links that lead to `resource`.
pub(super) fn link_to(
    sources: &Cache,
    resource: &'static str,
    links_of: impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static,
) {
    sources.link_by(move |source| {
        links_of(source)
            .into_iter()
            .filter(|link| link.resource == resource)
            .collect()
    });
}

/// The links of a pod of either side.
pub(super) fn pod_links() -> impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static {
    let references = References::of("pods");
    move |pod| links(&references, pod)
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

/// Holds back a ConfigMap, a Secret or a claim whose host name the pod of another namespace or
/// cluster refers to.
pub(super) struct Mounters {
    names: Names,
    plural: &'static str,
    host_pods: Option<Arc<Cache>>,
    live_pods: Api,
}

impl Mounters {
    pub(super) fn new(context: &Context, plural: &'static str) -> Self {
        let host_pods = context
            .host_pods()
            .inspect(|pods| link_to(pods, plural, pod_links()));
        Self {
            names: context.names.clone(),
            plural,
            host_pods,
            live_pods: context.host.api(&PODS),
        }
    }

    /// A neighbour's pod that waits for this name would mount the new copy at once.
    pub(super) async fn confirm(&self, copy: &Value) -> Result<(), Fault> {
        // Two clusters' names end differently, unless one of them was shortened.
        let link = Link::new(self.plural, Key::of(copy));
        if link.key.name.len() < 62 || self.host_pods.is_none() {
            return Ok(());
        }
        let links_of = pod_links();
        let selector = self.names.neighbours_selector(&PODS);
        let check = |pod: Value| match links_of(&pod).contains(&link) {
            true => Err(Fault::Unfit(
                "a pod of another virtual cluster refers to its host name; rename it".into(),
            )),
            false => Ok(()),
        };
        self.live_pods
            .for_each(
                &Scope::namespace(&link.key.namespace).with_labels(selector),
                check,
            )
            .await
    }

    pub(super) fn check(&self, resource: &Resource, key: &Key) -> Result<(), Fault> {
        let Some(pods) = &self.host_pods else {
            return Ok(());
        };
        // The pods that share a link all passed the engine's guard, so one speaks for all.
        let pod = pods
            .first_linking(&Link::new(self.plural, self.names.host_key(key)))
            .and_then(|pod| pods.get(&pod));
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
