//! Links, by which a cache finds the objects that refer to another.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use serde_json::Value;

use super::References;

/// Links to what `object` names in its own namespace, on either side.
pub(crate) fn links(references: &References, object: &Value) -> Vec<Link> {
    let namespace = object.namespace();
    let mut links = Vec::new();
    references.visit(object, |resource, name| {
        links.push(Link::new(resource, Key::new(namespace, name)))
    });
    links
}

/// Indexes `sources` by those of their links that lead to `resource`.
pub(crate) fn link_to(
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

/// Queues each object of `resource` that the first of `sources` starts referring to, or the last
/// stops.
pub(crate) fn follow_links(sources: &Arc<Cache>, resource: &'static str, queue: &Queue) {
    let queue = queue.clone();
    let counted = sources.clone();
    sources.on_change(move |change| {
        for link in change.links {
            if link.resource == resource && counted.count_linking(link) <= 1 {
                queue.add(link.key.clone());
            }
        }
    });
}
