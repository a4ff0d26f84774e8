//! Every field of the server's API that looks as if it held a namespace has a rule, or a reason
//! here.

use std::collections::BTreeSet;

use kubeveil_tests::{Host, Value};
use kubeveil_translate::Rule;

use super::{WRITTEN_FOR, field::Field};
use crate::support::discover;

/// Cluster-scoped resources whose objects never pass the translator's rules.
const UNTRANSLATED: &[&str] = &[
    "apiservices.apiregistration.k8s.io",
    "certificatesigningrequests.certificates.k8s.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "flowschemas.flowcontrol.apiserver.k8s.io",
    "ipaddresses.networking.k8s.io",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "persistentvolumes",
    "subjectaccessreviews.authorization.k8s.io",
    "tokenreviews.authentication.k8s.io",
    "validatingadmissionpolicies.admissionregistration.k8s.io",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
    "volumeattachments.storage.k8s.io",
];

/// A resource or `*`, the end of a field's path, and why that has no rule.
const REASONS: &[(&str, &str, &str)] = &[
    (
        "*",
        "template.metadata.namespace",
        "controllers ignore a template's namespace, so it stays as written",
    ),
    ("*", "Template.metadata.namespace", "the same"),
    ("*", "Templates[].metadata.namespace", "the same"),
    (
        "resourceclaimtemplates.resource.k8s.io",
        "spec.metadata.namespace",
        "the same",
    ),
    ("*", "shareProcessNamespace", "a namespace of the kernel"),
    ("nodes", "features.userNamespaces", "the same"),
    (
        "serviceaccounts",
        "secrets[].namespace",
        "the server keeps only the name",
    ),
    ("*", "storageos.volumeNamespace", "a scope within StorageOS"),
    ("*", "cephfs.user", "a user of Ceph"),
    ("*", "rbd.user", "a user of Ceph"),
    ("*", "quobyte.user", "a user of Quobyte"),
    ("*", "seLinuxOptions.user", "a user of SELinux"),
    ("pods", "tatuses[].user", "numeric ids in the container"),
    (
        "nodes",
        "configMap.namespace",
        "obsolete, read-only, and the operator's",
    ),
    (
        "ingressclasses.networking.k8s.io",
        "spec.parameters.namespace",
        "the operator's, or stored where only the tenant's controller reads it",
    ),
    (
        "customresourcedefinitions.apiextensions.k8s.io",
        "service.namespace",
        "read-only, and the operator's",
    ),
];

#[test]
fn every_namespace_like_field_has_a_rule_or_a_reason() {
    let host = &Host::shared().admin;
    let definitions = &host.get("/openapi/v2").ok()["definitions"];
    let rules: Vec<_> = Rule::built_in()
        .map(|rule| (Field::parse(&rule.path).plain(), rule.resource))
        .collect();

    let mut unexplained = BTreeSet::new();
    let mut used = BTreeSet::new();
    let mut ruled = 0;
    for resource in discover(host) {
        let name = resource.qualified();
        let Some(schema) =
            definition(definitions, &resource.kind).filter(|_| !UNTRANSLATED.contains(&&*name))
        else {
            continue;
        };
        let subresources = resource
            .subresources
            .iter()
            .filter(|(_, kind)| *kind != resource.kind);
        let subresources = subresources.filter_map(|(sub, kind)| {
            Some((format!("{name}/{sub}"), definition(definitions, kind)?))
        });
        for (name, schema) in subresources.chain([(name.clone(), schema)]) {
            let mut fields = Vec::new();
            walk(definitions, schema, "", &mut Vec::new(), &mut fields);
            // Every object has the rule for its own namespace.
            for field in fields
                .into_iter()
                .filter(|field| field != "metadata.namespace")
            {
                let is_within = |path: &str| {
                    field
                        .strip_prefix(path)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                };
                if rules
                    .iter()
                    .any(|(path, resource)| *resource == name && is_within(path))
                {
                    ruled += 1;
                    continue;
                }
                match REASONS.iter().find(|(resource, end, _)| {
                    ["*", &name].contains(resource) && field.ends_with(end)
                }) {
                    Some(reason) => used.insert(reason),
                    None => unexplained.insert(format!("{name} {field}")),
                };
            }
        }
    }
    assert!(
        unexplained.is_empty(),
        "neither a rule nor a reason: {unexplained:#?}"
    );
    if host.minor_version() >= WRITTEN_FOR {
        assert_eq!(used, REASONS.iter().collect(), "a reason explains nothing");
    }
    assert!(ruled > 100, "the walk met only {ruled} fields with a rule");
}

/// The schema of a built-in kind.
fn definition<'a>(definitions: &'a Value, kind: &Value) -> Option<&'a Value> {
    let mut built_in = definitions
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| name.starts_with("io.k8s."));
    let is_of_kind = |schema: &Value| {
        schema["x-kubernetes-group-version-kind"]
            .as_array()
            .is_some_and(|all| all.contains(kind))
    };
    built_in
        .find(|(_, schema)| is_of_kind(schema))
        .map(|(_, schema)| schema)
}

fn walk<'a>(
    definitions: &'a Value,
    schema: &'a Value,
    path: &str,
    within: &mut Vec<&'a str>,
    found: &mut Vec<String>,
) {
    if let Some(name) = schema["$ref"]
        .as_str()
        .and_then(|name| name.strip_prefix("#/definitions/"))
    {
        if !within.contains(&name) {
            within.push(name);
            walk(definitions, &definitions[name], path, within, found);
            within.pop();
        }
        return;
    }
    for elements in ["items", "additionalProperties"]
        .iter()
        .filter_map(|key| schema.get(key))
    {
        walk(definitions, elements, &format!("{path}[]"), within, found);
    }
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() {
            key.clone()
        } else {
            format!("{path}.{key}")
        };
        // A service account's user and group names have its namespace in them.
        if key.to_lowercase().contains("namespace")
            || ["user", "username", "groups"].contains(&&**key)
        {
            found.push(if property["type"] == "array" {
                format!("{path}[]")
            } else {
                path
            });
        } else {
            walk(definitions, property, &path, within, found);
        }
    }
}
