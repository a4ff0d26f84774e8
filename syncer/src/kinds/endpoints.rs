//! Hand-written Endpoints and EndpointSlices. For a Service with a selector, the host makes its
//! own.

use std::sync::Arc;

use crate::reference_fields::References;
use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

use super::{addresses::Addresses, is_api_service, references::links};
use crate::{
    Names,
    context::Context,
    engine::{Fault, Kind, TargetKind, Treatment, body_of},
    names::markers,
    resources::{ENDPOINT_SLICES, ENDPOINTS, SERVICES},
    switches::Switch,
};

const SLICE_CONTROLLERS: [&str; 2] = [
    "endpointslice-controller.k8s.io",
    "endpointslicemirroring-controller.k8s.io",
];

pub(super) struct Endpoints {
    names: Names,
    services: Arc<Cache>,
    addresses: Addresses,
}

impl Endpoints {
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        let addresses = Addresses::new(context, context.originals(&ENDPOINTS), queue);
        let services = context.originals(&SERVICES);
        let queue = queue.clone();
        services.on_change(move |change| queue.add(change.key.clone()));
        Self {
            names: context.names.clone(),
            services,
            addresses,
        }
    }
}

impl Kind for Endpoints {
    fn resource(&self) -> Resource {
        ENDPOINTS
    }

    fn wants(&self, original: &Value) -> bool {
        let key = Key::of(original);
        !is_api_service(&key)
            && self
                .services
                .get(&key)
                .is_some_and(|service| !service.has("spec.selector"))
    }

    fn treatment(&self, _original: &Value, breach: &Breach) -> Treatment {
        self.addresses.treatment(breach)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = json!({});
        self.merge(original, &mut copy).map(|()| copy)
    }

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let mut body = body_of(original);
        for subset in body.items_mut("subsets") {
            ["addresses", "notReadyAddresses"]
                .iter()
                .for_each(|list| drop_targets(subset.items_mut(list)));
        }
        self.addresses.fill(copy, body);
        Ok(())
    }

    /// When a Service loses its selector, the host's controller leaves its Endpoints behind, with
    /// the Service's labels.
    fn adopts(&self, original: &Value, other: &Value) -> bool {
        other.label(markers::MANAGED_BY) == self.names.cluster
            && other.label(markers::NAMESPACE) == original.text("metadata.namespace")
            && other.annotation(markers::OBJECT_NAME).is_empty()
    }
}

pub(super) struct Slices {
    names: Names,
    references: References,
    addresses: Addresses,
}

impl Slices {
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        Self {
            names: context.names.clone(),
            references: References::of("endpointslices.discovery.k8s.io"),
            addresses: Addresses::new(context, context.originals(&ENDPOINT_SLICES), queue),
        }
    }
}

impl Kind for Slices {
    fn resource(&self) -> Resource {
        ENDPOINT_SLICES
    }

    fn wants(&self, original: &Value) -> bool {
        !SLICE_CONTROLLERS.contains(&original.label("endpointslice.kubernetes.io/managed-by"))
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        vec![TargetKind::BuiltIn(Switch::Services)]
    }

    fn targets(&self, slice: &Value) -> Vec<Link> {
        links(&self.references, slice)
    }

    fn treatment(&self, _original: &Value, breach: &Breach) -> Treatment {
        self.addresses.treatment(breach)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = json!({});
        self.merge(original, &mut copy).map(|()| copy)
    }

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let mut body = body_of(original);
        drop_targets(body.items_mut("endpoints"));
        self.addresses.fill(copy, body);
        Ok(())
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        self.references.rename(copy, |_, name| {
            self.names
                .namespaced(original.text("metadata.namespace"), name)
        });
        Ok(())
    }
}

/// They point at virtual objects, and routing does not need them.
fn drop_targets(addresses: &mut [Value]) {
    addresses
        .iter_mut()
        .for_each(|address| drop(address.remove("targetRef")));
}
