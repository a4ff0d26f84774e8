//! Hand-written EndpointSlices.

use kubeveil_controller::{Json, Link, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

use super::{addresses::Addresses, drop_targets};
use crate::{
    Names,
    context::Context,
    engine::{SyncError, SyncedKind, TargetKind, Treatment, body_of},
    kinds::common::{ReferenceTable, References, links},
    resources::{ENDPOINT_SLICES, SERVICES},
};

const REFERENCES: ReferenceTable = &[(
    "metadata",
    &[(r#"labels["kubernetes.io/service-name"]"#, "services")],
)];

/// The host's controllers make their own slices, so those of the virtual ones are not copied.
const SLICE_CONTROLLERS: [&str; 2] = [
    "endpointslice-controller.k8s.io",
    "endpointslicemirroring-controller.k8s.io",
];

pub(super) struct Slices {
    names: Names,
    references: References,
    addresses: Addresses,
}

impl Slices {
    pub(super) fn new(context: &Context, queue: &Queue) -> Self {
        Self {
            names: context.names.clone(),
            references: References::new(REFERENCES),
            addresses: Addresses::new(context, context.originals(&ENDPOINT_SLICES), queue),
        }
    }
}

impl SyncedKind for Slices {
    fn resource(&self) -> Resource {
        ENDPOINT_SLICES
    }

    fn wants(&self, original: &Value) -> bool {
        !SLICE_CONTROLLERS.contains(&original.label("endpointslice.kubernetes.io/managed-by"))
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        vec![TargetKind::BuiltIn(SERVICES)]
    }

    fn targets(&self, slice: &Value) -> Vec<Link> {
        links(&self.references, slice)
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
        drop_targets(body.items_mut("endpoints"));
        self.addresses.fill(copy, body);
        Ok(())
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        self.references.rename(copy, |_, name| {
            self.names.namespaced(original.namespace(), name)
        });
        Ok(())
    }
}
