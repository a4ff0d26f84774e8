//! Ingresses, with the Services and Secrets that their rules and annotations name.

mod annotations;

use kubeveil_controller::{Json, Link, Resource};
use serde_json::Value;

use super::{
    Behaviour, BuiltInKind, ManagedObjects, Reviewed,
    common::{Fields, ReferenceTable, References, TYPED, links},
};
use crate::{
    Names,
    context::Context,
    engine::{Copier, SyncError, SyncedKind, TargetKind, body_of, replace_body},
    resources::{INGRESSES, SECRETS, SERVICES},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "ingresses",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(INGRESSES)],
    tasks: |context| vec![Copier::task(context, |_| Ingresses::new(context))],
    behaviour: Behaviour {
        depends_on: || vec![SECRETS, SERVICES],
        reads_allow: true,
        reviewed: &[Reviewed::writes(
            "networking.k8s.io",
            "ingresses",
            "Ingress",
        )],
        events: Some(REFERENCES),
        ..Behaviour::PLAIN
    },
};

const INGRESS_CLASS_NAME: &str = "spec.ingressClassName";

const REFERENCES: ReferenceTable = &[
    ("spec", &[("tls[].secretName", "secrets")]),
    ("spec.defaultBackend", BACKEND),
    ("spec.rules[].http.paths[].backend", BACKEND),
];
const BACKEND: Fields = &[("service.name", "services"), ("resource.name", TYPED)];

struct Ingresses {
    names: Names,
    references: References,
}

impl Ingresses {
    fn new(context: &Context) -> Self {
        Self {
            names: context.names.clone(),
            references: References::new(REFERENCES),
        }
    }
}

impl SyncedKind for Ingresses {
    fn resource(&self) -> Resource {
        INGRESSES
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        [SECRETS, SERVICES].map(TargetKind::BuiltIn).into()
    }

    fn targets(&self, ingress: &Value) -> Vec<Link> {
        all_links(&self.references, ingress)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = body_of(original);
        self.references
            .rename(&mut copy, |resource, name| match resource {
                "services" => annotations::backend_name(&self.names, original, name),
                _ => self.names.namespaced(original.namespace(), name),
            });
        Ok(copy)
    }

    /// The host's admission may have filled in its default class.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let class = copy.remove(INGRESS_CLASS_NAME);
        replace_body(copy, self.translate(original)?);
        if !copy.has(INGRESS_CLASS_NAME) {
            copy.set(INGRESS_CLASS_NAME, class);
        }
        Ok(())
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        annotations::translate(&self.names, original, &mut copy["metadata"]["annotations"])
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        original["status"] = copy["status"].clone();
    }
}

/// The links of an Ingress of either side.
pub(super) fn linker() -> impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static {
    let references = References::new(REFERENCES);
    move |ingress| all_links(&references, ingress)
}

fn all_links(references: &References, ingress: &Value) -> Vec<Link> {
    [links(references, ingress), annotations::links(ingress)].concat()
}
