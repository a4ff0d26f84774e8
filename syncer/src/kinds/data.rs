//! ConfigMaps and Secrets, which the host gets only while something there needs them.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use serde_json::Value;

use super::{
    ingresses,
    references::{Mounters, follow_links, link_to, pod_links},
};
use crate::{
    context::Context,
    engine::{Fault, Kind, body_of, is_mirror},
    names::markers,
    resources::{INGRESSES, PODS},
    switches::Switch,
};

pub(super) struct Data {
    resource: Resource,
    plural: &'static str,
    users: Vec<Arc<Cache>>,
    mounters: Mounters,
}

impl Data {
    pub(super) fn new(
        context: &Context,
        queue: &Queue,
        resource: Resource,
        plural: &'static str,
    ) -> Self {
        // Pods that were kept on the host still mount theirs.
        let pods = context
            .holds(Switch::Pods)
            .then(|| context.originals(&PODS));
        let ingresses = context
            .syncs(Switch::Ingresses)
            .then(|| context.originals(&INGRESSES));
        pods.iter()
            .for_each(|pods| link_to(pods, plural, pod_links()));
        ingresses
            .iter()
            .for_each(|ingresses| link_to(ingresses, plural, ingresses::linker()));
        let users: Vec<_> = pods.into_iter().chain(ingresses).collect();
        users
            .iter()
            .for_each(|users| follow_links(users, plural, queue));
        Self {
            resource,
            plural,
            users,
            mounters: Mounters::new(context, plural),
        }
    }
}

impl Kind for Data {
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
        // One that came back is on the host already.
        is_needed && !is_mirror(original)
    }

    async fn confirm(&self, _original: &Value, copy: &mut Value) -> Result<(), Fault> {
        self.mounters.confirm(copy).await
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        self.mounters.check(&self.resource, &Key::of(original))?;
        let mut copy = body_of(original);
        // The host would fill it with a token of its own, or delete it.
        if copy.text("type") == "kubernetes.io/service-account-token" {
            copy.set("type", "Opaque");
        }
        Ok(copy)
    }
}
