//! ConfigMaps and Secrets, which the host gets only while something there needs them.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use serde_json::Value;

use super::references::{Mounters, follow_links};
use crate::{
    context::Context,
    engine::{Fault, Kind, body_of},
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
    pub(super) fn new(context: &Context, queue: &Queue, resource: Resource, plural: &'static str) -> Self {
        let kinds = [(Switch::Pods, PODS), (Switch::Ingresses, INGRESSES)];
        let users: Vec<_> = kinds
            .iter()
            .filter(|kind| context.syncs(kind.0))
            .map(|kind| context.originals(&kind.1))
            .collect();
        users.iter().for_each(|users| follow_links(users, plural, queue));
        Self { resource, plural, users, mounters: Mounters::new(context) }
    }
}

impl Kind for Data {
    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn wants(&self, original: &Value) -> bool {
        let link = Link::new(self.plural, Key::of(original));
        original.annotation(markers::FORCE_SYNC) == "true"
            || self.users.iter().any(|users| users.first_linking(&link).is_some())
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        self.mounters.check(&self.resource, self.plural, &Key::of(original))?;
        let mut copy = body_of(original);
        // The host would fill it with a token of its own, or delete it.
        if copy.text("type") == "kubernetes.io/service-account-token" {
            copy.set("type", "Opaque");
        }
        Ok(copy)
    }
}
