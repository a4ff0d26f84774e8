//! Hand-written Endpoints and EndpointSlices. For a Service with a selector, the host makes its
//! own.

mod addresses;
mod slices;

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

use self::{addresses::Addresses, slices::Slices};
use super::{Behaviour, BuiltInKind, ManagedObjects, Reviewed, services::is_api_service};
use crate::{
    Names,
    context::Context,
    engine::{self, Copier, SyncError, SyncedKind, Task, Treatment, body_of},
    names::markers,
    resources::{ENDPOINT_SLICES, ENDPOINTS, PODS, SERVICES, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "endpoints",
    is_on_by_default: true,
    manages: &[
        ManagedObjects::Copies(ENDPOINTS),
        ManagedObjects::Copies(ENDPOINT_SLICES),
    ],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![PODS, SERVICES],
        reads_allow: true,
        reviewed: &[
            Reviewed::writes("", "endpoints", "Endpoints"),
            Reviewed::writes("discovery.k8s.io", "endpointslices", "EndpointSlice"),
        ],
        ..Behaviour::PLAIN
    },
};

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    vec![
        Copier::task(context, |queue| Endpoints::new(context, queue)),
        Copier::task(context, |queue| Slices::new(context, queue)),
    ]
}

struct Endpoints {
    names: Names,
    services: Arc<Cache>,
    addresses: Addresses,
}

impl Endpoints {
    fn new(context: &Context, queue: &Queue) -> Self {
        let addresses = Addresses::new(context, context.originals(&ENDPOINTS), queue);
        let services = context.originals(&SERVICES);
        // Endpoints have the name of their Service, whose selector decides whether they are copied.
        engine::queue_changes(&services, queue);
        Self {
            names: context.names.clone(),
            services,
            addresses,
        }
    }
}

impl SyncedKind for Endpoints {
    fn resource(&self) -> Resource {
        ENDPOINTS
    }

    fn wants(&self, original: &Value) -> bool {
        let key = Key::of(original);
        !is_api_service(&key)
            && self
                .services
                .get(&key)
                .is_some_and(|service| !service.has(paths::SELECTOR))
    }

    fn treatment(&self, _original: &Value, breach: &Breach) -> Treatment {
        self.addresses.treatment(breach)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = json!({});
        self.merge(original, &mut copy).map(|()| copy)
    }

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let mut body = body_of(original);
        for subset in body.items_mut("subsets") {
            drop_targets(subset.items_mut("addresses"));
            drop_targets(subset.items_mut("notReadyAddresses"));
        }
        self.addresses.fill(copy, body);
        Ok(())
    }

    /// When a Service loses its selector, the host's controller leaves its Endpoints behind, with
    /// the Service's labels.
    fn adopts(&self, original: &Value, other: &Value) -> bool {
        other.label(markers::MANAGED_BY) == self.names.cluster
            && other.label(markers::NAMESPACE) == original.namespace()
            && other.annotation(markers::OBJECT_NAME).is_empty()
    }
}

/// A `targetRef` points at a virtual object, and routing does not need it.
fn drop_targets(addresses: &mut [Value]) {
    for address in addresses {
        address.remove("targetRef");
    }
}
