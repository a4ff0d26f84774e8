//! Ingresses.

use crate::reference_fields::References;
use kubeveil_controller::{Json, Link, Resource};
use serde_json::Value;

use super::{ingress_annotations, references::links};
use crate::{
    Names,
    context::Context,
    engine::{Fault, Kind, TargetKind, body_of},
    resources::INGRESSES,
    switches::Switch,
};

const RESOURCE: &str = "ingresses.networking.k8s.io";

pub(super) struct Ingresses {
    names: Names,
    references: References,
}

impl Ingresses {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            names: context.names.clone(),
            references: References::of(RESOURCE),
        }
    }
}

impl Kind for Ingresses {
    fn resource(&self) -> Resource {
        INGRESSES
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        [Switch::Secrets, Switch::Services]
            .map(TargetKind::BuiltIn)
            .into()
    }

    fn targets(&self, ingress: &Value) -> Vec<Link> {
        all_links(&self.references, ingress)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = body_of(original);
        self.references
            .rename(&mut copy, |resource, name| match resource {
                "services" => ingress_annotations::backend_name(&self.names, original, name),
                _ => self
                    .names
                    .namespaced(original.text("metadata.namespace"), name),
            });
        Ok(copy)
    }

    /// The host's admission may have filled in its default class.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let class = copy.remove("spec.ingressClassName");
        crate::engine::replace_body(copy, self.translate(original)?);
        if !copy.has("spec.ingressClassName") {
            copy.set("spec.ingressClassName", class);
        }
        Ok(())
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        ingress_annotations::translate(&self.names, original, &mut copy["metadata"]["annotations"])
    }

    fn reflect(&self, copy: &Value, original: &mut Value) {
        original["status"] = copy["status"].clone();
    }
}

/// The links of an Ingress of either side.
pub(super) fn linker() -> impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static {
    let references = References::of(RESOURCE);
    move |ingress| all_links(&references, ingress)
}

fn all_links(references: &References, ingress: &Value) -> Vec<Link> {
    [
        links(references, ingress),
        ingress_annotations::links(ingress),
    ]
    .concat()
}
