//! The fields of a custom resource that name other objects.
//!
//! On the host, all virtual namespaces are one, and it holds the cluster's keys. So a name that
//! went there as the tenant wrote it could be anybody's. A field that looks like a reference and is
//! not in the file holds its object back.

use kubeveil_controller::{Json, Key, Link};
use serde_json::Value;

use super::config::{CustomResource, NameField, Named};
use crate::{Names, engine::body_of};

/// How the key of a reference ends, in lower case and without a final `name` or `s`.
const REFERENCE_ENDINGS: [&str; 7] = [
    "secret",
    "configmap",
    "service",
    "serviceaccount",
    "claim",
    "namespace",
    "ref",
];

#[derive(Clone)]
pub(super) struct Fields {
    named: Vec<NameField>,
    plain: Vec<String>,
}

impl Fields {
    pub(super) fn new(entry: &CustomResource) -> Self {
        let plain = entry
            .plain_fields
            .iter()
            .map(|path| path.0.clone())
            .collect();
        Self {
            named: entry.name_fields.clone(),
            plain,
        }
    }

    /// What an object of either side names, in the fields that are `wanted`.
    pub(super) fn links(&self, object: &Value, wanted: impl Fn(&NameField) -> bool) -> Vec<Link> {
        let mut links = Vec::new();
        each_text(&mut body_of(object), "", "", &mut |path, kind, name| {
            if let Some(field) = self
                .at(path)
                .filter(|field| wanted(field) && !is_excepted(field, kind))
            {
                let key = Key::new(object.namespace(), &*name);
                links.push(match &field.resource {
                    Named::BuiltIn(resource) => Link::new(resource.plural.clone(), key),
                    Named::Custom(crd) => Link::new(crd.clone(), key),
                });
            }
        });
        links
    }

    /// The body of the copy.
    pub(super) fn translate(&self, names: &Names, original: &Value) -> Result<Value, String> {
        let namespace = original.namespace();
        let mut body = body_of(original);
        let mut problem = None;
        each_text(&mut body, "", "", &mut |path, kind, text| {
            if let Err(why) = self.translate_text(names, namespace, path, kind, text) {
                problem = Some(format!("{path} {why}"));
            }
        });
        problem.map_or(Ok(body), Err)
    }

    /// Maps the string at `path`, which has `kind` beside it, or says what is wrong with it.
    fn translate_text(
        &self,
        names: &Names,
        namespace: &str,
        path: &str,
        kind: &str,
        text: &mut String,
    ) -> Result<(), &'static str> {
        if let Some(field) = self.at(path) {
            if is_excepted(field, kind) {
                return Ok(());
            }
            // Some controllers read NAMESPACE/NAME.
            if !text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
            {
                return Err("must be the plain name of an object in this namespace");
            }
            *text = names.namespaced(namespace, text);
        } else if self.is_namespace_of_name(path) {
            if text != namespace {
                return Err("names another namespace, which is not supported");
            }
            text.clone_from(&names.host_namespace);
        } else if looks_like_reference(path) && !self.is_plain(path) {
            return Err(
                "may refer to an object of the host's; the syncer's configuration has it \
                 neither in nameFields nor in plainFields",
            );
        }
        Ok(())
    }

    fn at(&self, path: &str) -> Option<&NameField> {
        self.named.iter().find(|field| field.path.0 == path)
    }

    fn is_namespace_of_name(&self, path: &str) -> bool {
        path.strip_suffix(".namespace")
            .is_some_and(|parent| self.at(&format!("{parent}.name")).is_some())
    }

    fn is_plain(&self, path: &str) -> bool {
        let mut rests = self
            .plain
            .iter()
            .filter_map(|plain| path.strip_prefix(plain.as_str()));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

fn is_excepted(field: &NameField, kind: &str) -> bool {
    field.except_kind.as_deref() == Some(kind)
}

fn looks_like_reference(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace(['[', ']', '_', '-'], "");
    let stem = path.trim_end_matches('s');
    let stem = stem
        .strip_suffix("name")
        .unwrap_or(stem)
        .trim_end_matches('.')
        .trim_end_matches('s');
    path.contains("selector")
        || REFERENCE_ENDINGS
            .iter()
            .any(|ending| stem.ends_with(ending))
}

/// Calls `visit` with each string that is not empty, its path, and the `kind` beside it.
fn each_text(
    value: &mut Value,
    path: &str,
    kind: &str,
    visit: &mut impl FnMut(&str, &str, &mut String),
) {
    match value {
        Value::String(text) if !text.is_empty() => visit(path, kind, text),
        Value::Array(items) => {
            for item in items {
                each_text(item, &format!("{path}[]"), kind, visit);
            }
        }
        Value::Object(members) => {
            let kind = members
                .get("kind")
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned();
            let dot = if path.is_empty() { "" } else { "." };
            for (key, member) in members {
                each_text(member, &format!("{path}{dot}{key}"), &kind, visit);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn translate(spec: Value) -> Result<Value, String> {
        let entry = json!({
            "crd": "routes.example.com", "direction": "toHost", "plainFields": ["spec.vault"],
            "nameFields": [
                {"path": "spec.to[].name", "resource": "services", "exceptKind": "Shared"},
            ],
        });
        let fields = Fields::new(&serde_json::from_value(entry).unwrap());
        let original = json!({"metadata": {"namespace": "shop"}, "spec": spec});
        fields
            .translate(&Names::new("vc", "team-a"), &original)
            .map(|mut body| body["spec"].take())
    }

    #[test]
    fn listed_names_are_mapped_and_the_rest_stays() {
        let spec = |name, namespace| {
            let to =
                json!([{"name": name, "namespace": namespace}, {"name": "b", "kind": "Shared"}]);
            json!({
                "to": to,
                "vault": {"namespace": "x"},
                "dnsNames": ["a"],
                "commonName": "a",
                "secretName": "",
            })
        };
        assert_eq!(
            translate(spec("a", "shop")),
            Ok(spec("a-x-shop-x-vc", "team-a"))
        );
    }

    #[test]
    fn what_could_name_another_object_is_refused() {
        for spec in [
            json!({"to": [{"name": "a", "namespace": "kube-system"}]}),
            json!({"to": [{"name": "kube-system/a"}]}),
            json!({"secretName": "vc-certs"}),
            json!({"tls": [{"passwordSecretRef": {"name": "vc-certs"}}]}),
            json!({"imagePullSecrets": [{"name": "vc-certs"}]}),
            json!({"secret_names": ["vc-certs"]}),
            json!({"vaults": {"namespace": "x"}}),
            json!({"podSelector": {"matchLabels": {"a": "b"}}}),
        ] {
            assert!(translate(spec.clone()).is_err(), "{spec}");
        }
    }
}
