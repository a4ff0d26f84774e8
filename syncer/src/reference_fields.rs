//! Which fields name another object of the same namespace.
//!
//! A path is keys with dots between them. `[]` stands for each element of an array, and `["KEY"]`,
//! at the end, for a key that has dots of its own.

use serde_json::Value;

#[derive(Debug, Clone)]
enum Step {
    Member(String),
    Each,
}

/// A path, and the resource whose object is named there.
type Fields = &'static [(&'static str, &'static str)];

const CONTAINER: Fields = &[
    ("env[].valueFrom.configMapKeyRef.name", "configmaps"),
    ("env[].valueFrom.secretKeyRef.name", "secrets"),
    ("envFrom[].configMapRef.name", "configmaps"),
    ("envFrom[].secretRef.name", "secrets"),
];

const VOLUME: Fields = &[
    ("configMap.name", "configmaps"),
    ("secret.secretName", "secrets"),
    ("persistentVolumeClaim.claimName", "persistentvolumeclaims"),
    ("projected.sources[].configMap.name", "configmaps"),
    ("projected.sources[].secret.name", "secrets"),
    ("csi.nodePublishSecretRef.name", "secrets"),
    ("azureFile.secretName", "secrets"),
    ("cephfs.secretRef.name", "secrets"),
    ("cinder.secretRef.name", "secrets"),
    ("flexVolume.secretRef.name", "secrets"),
    ("iscsi.secretRef.name", "secrets"),
    ("rbd.secretRef.name", "secrets"),
    ("scaleIO.secretRef.name", "secrets"),
    ("storageos.secretRef.name", "secrets"),
    ("glusterfs.endpoints", "endpoints"),
];

const POD_SPEC: Fields = &[
    ("serviceAccountName", "serviceaccounts"),
    ("serviceAccount", "serviceaccounts"),
    ("imagePullSecrets[].name", "secrets"),
    ("resourceClaims[].resourceClaimName", "resourceclaims"),
    (
        "resourceClaims[].resourceClaimTemplateName",
        "resourceclaimtemplates",
    ),
    ("schedulingGroup.podGroupName", "podgroups"),
];

/// A typed reference names its resource in a sibling field, which these rules do not read.
const TYPED: &str = "";

const BACKEND: Fields = &[("service.name", "services"), ("resource.name", TYPED)];

/// A resource, a path to a structure, and the fields within it.
const ROWS: &[(&str, &str, Fields)] = &[
    ("pods", "spec", POD_SPEC),
    ("pods", "spec.initContainers[]", CONTAINER),
    ("pods", "spec.containers[]", CONTAINER),
    ("pods", "spec.ephemeralContainers[]", CONTAINER),
    ("pods", "spec.volumes[]", VOLUME),
    (
        "persistentvolumeclaims",
        "spec",
        &[("dataSource.name", TYPED), ("dataSourceRef.name", TYPED)],
    ),
    (
        "ingresses.networking.k8s.io",
        "spec",
        &[("tls[].secretName", "secrets")],
    ),
    (
        "ingresses.networking.k8s.io",
        "spec.defaultBackend",
        BACKEND,
    ),
    (
        "ingresses.networking.k8s.io",
        "spec.rules[].http.paths[].backend",
        BACKEND,
    ),
    (
        "endpointslices.discovery.k8s.io",
        "metadata",
        &[(r#"labels["kubernetes.io/service-name"]"#, "services")],
    ),
];

/// The fields of one resource that name another object of the same namespace, for a program that
/// renames objects.
///
/// Each name comes with the plural of its resource, which is empty where the object states the kind
/// itself.
#[derive(Debug, Clone)]
pub(crate) struct References(Vec<(Vec<Step>, &'static str)>);

impl References {
    /// The references of `RESOURCE[.GROUP]`. A resource that the table does not know has none.
    pub(crate) fn of(resource: &str) -> Self {
        let rows = ROWS.iter().filter(|(name, ..)| *name == resource);
        let fields =
            rows.flat_map(|(_, base, fields)| fields.iter().map(move |field| (base, field)));
        let compiled =
            fields.map(|(base, (path, target))| (parse(&format!("{base}.{path}")), *target));
        Self(compiled.collect())
    }

    /// Calls `visit` with the resource and name of each reference.
    pub(crate) fn visit(&self, object: &Value, mut visit: impl FnMut(&'static str, &str)) {
        for (steps, target) in &self.0 {
            read(object, steps, &mut |name| visit(target, name));
        }
    }

    /// Replaces each name with what `rename` gives for its resource and itself.
    pub(crate) fn rename(
        &self,
        object: &mut Value,
        mut rename: impl FnMut(&'static str, &str) -> String,
    ) {
        for (steps, target) in &self.0 {
            write(object, steps, &mut |name| rename(target, name));
        }
    }
}

fn parse(path: &str) -> Vec<Step> {
    let quoted = path
        .strip_suffix(r#""]"#)
        .and_then(|path| path.split_once(r#"[""#));
    let mut steps = Vec::new();
    for key in quoted.map_or(path, |(plain, _)| plain).split('.') {
        steps.push(Step::Member(key.trim_end_matches("[]").into()));
        if key.ends_with("[]") {
            steps.push(Step::Each);
        }
    }
    steps.extend(quoted.map(|(_, key)| Step::Member(key.into())));
    steps
}

fn read(value: &Value, steps: &[Step], visit: &mut dyn FnMut(&str)) {
    match (steps, value) {
        ([], Value::String(name)) if !name.is_empty() => visit(name),
        ([Step::Each, rest @ ..], Value::Array(items)) => {
            items.iter().for_each(|item| read(item, rest, visit))
        }
        ([Step::Member(key), rest @ ..], Value::Object(members)) => {
            if let Some(member) = members.get(key) {
                read(member, rest, visit);
            }
        }
        _ => {}
    }
}

fn write(value: &mut Value, steps: &[Step], rename: &mut dyn FnMut(&str) -> String) {
    match (steps, value) {
        ([], Value::String(name)) if !name.is_empty() => *name = rename(name),
        ([Step::Each, rest @ ..], Value::Array(items)) => {
            items.iter_mut().for_each(|item| write(item, rest, rename));
        }
        ([Step::Member(key), rest @ ..], Value::Object(members)) => {
            if let Some(member) = members.get_mut(key) {
                write(member, rest, rename);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_whole_table_compiles() {
        assert!(
            ROWS.iter()
                .all(|(resource, ..)| !References::of(resource).0.is_empty())
        );
    }

    #[test]
    fn only_references_are_seen_and_renamed() {
        let pod = |secret: &str, map: &str| {
            json!({"spec": {
                "ephemeralContainers": [{"name": "a", "env": [{"name": "a", "valueFrom": {"secretKeyRef": {"name": secret}}}]}],
                "imagePullSecrets": [{"name": ""}],
                "volumes": [{"name": "b", "projected": {"sources": [{"configMap": {"name": map}}]}}],
            }})
        };
        let references = References::of("pods");
        let mut object = pod("a", "b");
        let mut seen = Vec::new();
        references.visit(&object, |resource, name| {
            seen.push(format!("{resource}/{name}"))
        });
        assert_eq!(seen, ["secrets/a", "configmaps/b"]);
        references.rename(&mut object, |_, name| format!("{name}-host"));
        assert_eq!(object, pod("a-host", "b-host"));
    }
}
