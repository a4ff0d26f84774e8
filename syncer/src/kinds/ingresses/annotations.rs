//! The annotations by which an Ingress names Secrets and Services.

use kubeveil_controller::{Json, Key, Link};
use serde_json::{Map, Value};

use crate::{Names, engine::SyncError, names::digest, resources::paths};

#[derive(Clone, Copy)]
enum Form {
    /// `NAME` or `NAMESPACE/NAME` of this resource.
    Name(&'static str),
    /// A URL, whose host may be a Service.
    Url,
}

const RULES: [(&str, Form); 6] = [
    (
        "nginx.ingress.kubernetes.io/auth-secret",
        Form::Name("secrets"),
    ),
    (
        "nginx.ingress.kubernetes.io/auth-tls-secret",
        Form::Name("secrets"),
    ),
    (
        "nginx.ingress.kubernetes.io/proxy-ssl-secret",
        Form::Name("secrets"),
    ),
    (
        "nginx.ingress.kubernetes.io/default-backend",
        Form::Name("services"),
    ),
    ("nginx.ingress.kubernetes.io/auth-url", Form::Url),
    ("nginx.ingress.kubernetes.io/mirror-target", Form::Url),
];

/// These two keys end in the name of a backend. An action is JSON, in which `serviceName` names
/// Services.
const ACTIONS: &str = "alb.ingress.kubernetes.io/actions.";
const CONDITIONS: &str = "alb.ingress.kubernetes.io/conditions.";

/// What an Ingress of either side refers to.
pub(super) fn links(ingress: &Value) -> Vec<Link> {
    let mut links = Vec::new();
    for (annotation, form) in RULES {
        if let (Form::Name(resource), Some(key)) = (form, named(ingress, annotation)) {
            links.push(Link::new(resource, key));
        }
    }

    for (key, action) in ingress.entries(paths::ANNOTATIONS) {
        if !key.starts_with(ACTIONS) {
            continue;
        }
        let mut action = serde_json::from_str(action).unwrap_or_default();
        each_service(&mut action, &mut |name| {
            links.push(Link::new("services", Key::new(ingress.namespace(), &*name)));
        });
    }
    links
}

/// Maps the names in the annotations that a copy inherits.
pub(super) fn translate(
    names: &Names,
    original: &Value,
    annotations: &mut Value,
) -> Result<(), SyncError> {
    let Some(annotations) = annotations.as_object_mut() else {
        return Ok(());
    };
    translate_nginx(names, original, annotations);
    translate_alb(names, original, annotations)
}

fn translate_nginx(names: &Names, original: &Value, annotations: &mut Map<String, Value>) {
    for (annotation, form) in RULES {
        let value = original.annotation(annotation);
        let mapped = match form {
            Form::Name(_) => named(original, annotation).map(|key| {
                let host = names.host_key(&key);
                if value.contains('/') {
                    host.to_string()
                } else {
                    host.name
                }
            }),
            Form::Url => url_to_host(names, value),
        };
        if let Some(mapped) = mapped {
            annotations.insert(annotation.to_owned(), mapped.into());
        }
    }
}

fn translate_alb(
    names: &Names,
    original: &Value,
    annotations: &mut Map<String, Value>,
) -> Result<(), SyncError> {
    // The new keys are added last, because one of them may equal an old key that is still to go.
    let mut renamed = Vec::new();
    for (key, value) in original.entries(paths::ANNOTATIONS) {
        if let Some(backend) = key.strip_prefix(CONDITIONS) {
            let backend = backend_name(names, original, backend);
            renamed.push((format!("{CONDITIONS}{backend}"), value.into()));
            annotations.remove(key);
        } else if let Some(backend) = key.strip_prefix(ACTIONS) {
            let invalid = |source| SyncError::InvalidAnnotation {
                key: key.to_owned(),
                source,
            };
            let mut action: Value = serde_json::from_str(value).map_err(invalid)?;
            each_service(&mut action, &mut |name| {
                *name = names.namespaced(original.namespace(), name)
            });

            let backend = backend_name(names, original, backend);
            renamed.push((format!("{ACTIONS}{backend}"), action.to_string().into()));
            annotations.remove(key);
        }
    }
    annotations.extend(renamed);
    Ok(())
}

/// The host's name for a backend. An action's is short, since it must fit into the key of its
/// annotation.
pub(super) fn backend_name(names: &Names, ingress: &Value, name: &str) -> String {
    let host_name = names.namespaced(ingress.namespace(), name);
    match ingress.annotation(&format!("{ACTIONS}{name}")) {
        "" => host_name,
        _ => format!("action-{}", digest(&host_name)),
    }
}

fn named(ingress: &Value, annotation: &str) -> Option<Key> {
    let value = ingress.annotation(annotation);
    let (namespace, name) = value.split_once('/').unwrap_or(("", value));
    let namespace = if namespace.is_empty() {
        ingress.namespace()
    } else {
        namespace
    };
    (!name.is_empty()).then(|| Key::new(namespace, name))
}

/// nginx's variables may follow the host at once, so this is no URL that a parser would take.
fn url_to_host(names: &Names, url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (host, tail) = rest.split_at(rest.find([':', '/', '?', '$']).unwrap_or(rest.len()));
    Some(format!("{scheme}://{}{tail}", names.service_domain(host)?))
}

/// The controller reads the keys in any letter case.
fn each_service(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => {
            for item in items {
                each_service(item, visit);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                match member {
                    Value::String(name) if key.eq_ignore_ascii_case("serviceName") => visit(name),
                    _ => each_service(member, visit),
                }
            }
        }
        _ => {}
    }
}
