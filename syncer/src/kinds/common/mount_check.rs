//! Keeps a copy from being mounted by somebody else's pod.
//!
//! Host names collide. The engine's reference guard checks the object that refers, and this file
//! the object that is referred to.

use std::sync::Arc;

use kubeveil_controller::{Api, Cache, Json, Key, Link, Resource, Scope};
use serde_json::Value;

use super::{link_to, pod_links};
use crate::{Names, context::Context, engine::SyncError, names::markers, resources::PODS};

/// A host name below this length was not shortened, and so ends in the name of its cluster.
const SHORTENED_LENGTH: usize = 62;

/// Holds back a ConfigMap, a Secret or a claim whose host name the pod of another namespace or
/// cluster refers to.
pub(crate) struct MountCheck {
    names: Names,
    plural: &'static str,
    host_pods: Option<Arc<Cache>>,
    live_pods: Api,
}

impl MountCheck {
    pub(crate) fn new(context: &Context, plural: &'static str) -> Self {
        let host_pods = context.host_pods();
        if let Some(pods) = &host_pods {
            link_to(pods, plural, pod_links());
        }
        Self {
            names: context.names.clone(),
            plural,
            host_pods,
            live_pods: context.host.api(&PODS),
        }
    }

    /// Looks at other clusters' pods. One that waits for this name would mount the new copy at
    /// once.
    pub(crate) async fn confirm(&self, copy: &Value) -> Result<(), SyncError> {
        let link = Link::new(self.plural, Key::of(copy));
        if link.key.name.len() < SHORTENED_LENGTH || self.host_pods.is_none() {
            return Ok(());
        }

        let links_of = pod_links();
        let check = |pod: Value| {
            if links_of(&pod).contains(&link) {
                let problem = "a pod of another virtual cluster refers to its host name; rename it";
                return Err(SyncError::Invalid(problem.into()));
            }
            Ok(())
        };

        let neighbours = Scope::namespace(&link.key.namespace)
            .with_labels(self.names.neighbours_selector(&PODS));
        self.live_pods.for_each(&neighbours, check).await
    }

    /// Looks at the pods of this cluster's other namespaces.
    pub(crate) fn check(&self, resource: &Resource, key: &Key) -> Result<(), SyncError> {
        let Some(pods) = &self.host_pods else {
            return Ok(());
        };
        // The pods that share a link all passed the reference guard, so one speaks for all.
        let link = Link::new(self.plural, self.names.host_key(key));
        let Some(pod) = pods
            .first_linking(&link)
            .and_then(|pod| pods.metadata(&pod))
        else {
            return Ok(());
        };

        let namespace = pod.label(markers::NAMESPACE);
        if namespace == key.namespace {
            return Ok(());
        }
        Err(SyncError::Invalid(format!(
            "{} {key} has the same host name as one that Pod {namespace}/{} refers to; rename one",
            resource.kind,
            pod.annotation(markers::OBJECT_NAME),
        )))
    }
}
