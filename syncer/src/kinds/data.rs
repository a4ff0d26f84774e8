//! How ConfigMaps and Secrets are copied: only while a pod or an Ingress refers to them.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use serde_json::Value;

use super::{
    common::{MountCheck, follow_links, link_to, pod_links},
    ingresses,
};
use crate::{
    context::Context,
    engine::{Copier, SyncError, SyncedKind, Task, body_of, is_mirror},
    names::markers,
    resources::{INGRESSES, PODS},
};

/// The kinds whose objects refer to ConfigMaps and Secrets.
pub(super) fn users() -> Vec<Resource> {
    vec![PODS, INGRESSES]
}

pub(super) fn tasks(context: &Arc<Context>, resource: Resource, plural: &'static str) -> Vec<Task> {
    vec![Copier::task(context, |queue| {
        Data::new(context, queue, resource, plural)
    })]
}

struct Data {
    resource: Resource,
    plural: &'static str,
    users: Vec<Arc<Cache>>,
    mount_check: MountCheck,
}

impl Data {
    fn new(context: &Context, queue: &Queue, resource: Resource, plural: &'static str) -> Self {
        let mut users = Vec::new();
        // Pods that were kept on the host still mount their ConfigMaps and Secrets.
        if context.has_copies_of(&PODS) {
            let pods = context.originals(&PODS);
            link_to(&pods, plural, pod_links());
            users.push(pods);
        }

        if context.syncs(&INGRESSES) {
            let ingresses = context.originals(&INGRESSES);
            link_to(&ingresses, plural, ingresses::linker());
            users.push(ingresses);
        }
        for cache in &users {
            follow_links(cache, plural, queue);
        }

        Self {
            resource,
            plural,
            users,
            mount_check: MountCheck::new(context, plural),
        }
    }
}

impl SyncedKind for Data {
    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn wants(&self, original: &Value) -> bool {
        let link = Link::new(self.plural, Key::of(original));
        let is_needed = original.annotation(markers::FORCE_SYNC) == "true"
            || self
                .users
                .iter()
                .any(|users| users.first_linking(&link).is_some());
        // A Secret that came back for a custom resource is on the host already.
        is_needed && !(is_mirror(original) && original.label(markers::IMPORTED_BY).is_empty())
    }

    async fn confirm(&self, _original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        self.mount_check.confirm(copy).await
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        self.mount_check.check(&self.resource, &Key::of(original))?;
        let mut copy = body_of(original);
        // The host would fill such a Secret with a token of its own, or delete it.
        if copy.text("type") == "kubernetes.io/service-account-token" {
            copy.set("type", "Opaque");
        }
        Ok(copy)
    }
}
