//! Ingresses, with the Secrets that ingress-nginx's annotations name.

use kubeveil_controller::{Json, Key, Link, Resource};
use kubeveil_translate::References;
use serde_json::Value;

use super::references::links;
use crate::{
    Names,
    context::Context,
    engine::{Fault, Kind, TargetKind, body_of},
    resources::INGRESSES,
    switches::Switch,
};

const RESOURCE: &str = "ingresses.networking.k8s.io";

/// Each holds `NAME` or `NAMESPACE/NAME`.
const SECRET_ANNOTATIONS: [&str; 3] = [
    "nginx.ingress.kubernetes.io/auth-secret",
    "nginx.ingress.kubernetes.io/auth-tls-secret",
    "nginx.ingress.kubernetes.io/proxy-ssl-secret",
];

/// Annotations that name Services in a format of their own.
const UNTRANSLATED: [&str; 3] = [
    "alb.ingress.kubernetes.io/actions.",
    "alb.ingress.kubernetes.io/conditions.",
    "nginx.ingress.kubernetes.io/default-backend",
];

pub(super) struct Ingresses {
    names: Names,
    references: References,
}

impl Ingresses {
    pub(super) fn new(context: &Context) -> Self {
        Self { names: context.names.clone(), references: References::of(RESOURCE) }
    }
}

impl Kind for Ingresses {
    fn resource(&self) -> Resource {
        INGRESSES
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        [Switch::Secrets, Switch::Services].map(TargetKind::BuiltIn).into()
    }

    fn targets(&self, ingress: &Value) -> Vec<Link> {
        all_links(&self.references, ingress)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = body_of(original);
        self.references
            .rename(&mut copy, |_, name| self.names.namespaced(original.text("metadata.namespace"), name));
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
        for (annotation, secret) in annotated_secrets(original) {
            let host = self.names.host_key(&secret);
            let is_qualified = original.annotation(annotation).contains('/');
            copy["metadata"]["annotations"][annotation] =
                if is_qualified { host.to_string() } else { host.name }.into();
        }
        Ok(())
    }

    fn reflect(&self, copy: &Value, original: &mut Value) {
        original["status"] = copy["status"].clone();
    }

    fn caveat(&self, original: &Value) -> Option<String> {
        let mut keys = original.entries("metadata.annotations").map(|(key, _)| key);
        let key = keys.find(|key| UNTRANSLATED.iter().any(|prefix| key.starts_with(prefix)))?;
        Some(format!("The Service names that go with the annotation {key} are not mapped to the host's"))
    }
}

fn annotated_secrets(ingress: &Value) -> impl Iterator<Item = (&'static str, Key)> {
    SECRET_ANNOTATIONS.into_iter().filter_map(|annotation| {
        let value = ingress.annotation(annotation);
        let (namespace, name) = value.split_once('/').unwrap_or(("", value));
        let namespace = if namespace.is_empty() { ingress.text("metadata.namespace") } else { namespace };
        (!name.is_empty()).then(|| (annotation, Key::new(namespace, name)))
    })
}

/// The links of an Ingress of either side.
pub(super) fn linker() -> impl Fn(&Value) -> Vec<Link> + Send + Sync + 'static {
    let references = References::of(RESOURCE);
    move |ingress| all_links(&references, ingress)
}

fn all_links(references: &References, ingress: &Value) -> Vec<Link> {
    let annotated = annotated_secrets(ingress).map(|(_, secret)| Link::new("secrets", secret));
    links(references, ingress).into_iter().chain(annotated).collect()
}
