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

/// Paths within a structure, each with the resource whose object is named there.
pub(crate) type Fields = &'static [(&'static str, &'static str)];

/// Paths to the structures of one kind, each with the fields within it.
pub(crate) type ReferenceTable = &'static [(&'static str, Fields)];

/// A typed reference names its resource in a sibling field, which these rules do not read.
pub(crate) const TYPED: &str = "";

/// The fields of one kind that name another object of the same namespace.
///
/// Each name comes with the plural of its resource, which is empty where the object states the kind
/// itself.
#[derive(Debug, Clone)]
pub(crate) struct References(Vec<(Vec<Step>, &'static str)>);

impl References {
    /// Compiles a kind's table.
    pub(crate) fn new(table: ReferenceTable) -> Self {
        let mut compiled = Vec::new();
        for (base, fields) in table {
            for (path, target) in *fields {
                compiled.push((parse(&format!("{base}.{path}")), *target));
            }
        }
        Self(compiled)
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
            for item in items {
                read(item, rest, visit);
            }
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
            for item in items {
                write(item, rest, rename);
            }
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
    use crate::kinds::common::POD_REFERENCES;

    #[test]
    fn only_references_are_seen_and_renamed() {
        let pod = |secret: &str, map: &str| {
            json!({"spec": {
                "ephemeralContainers": [
                    {
                        "name": "a",
                        "env": [{"name": "a", "valueFrom": {"secretKeyRef": {"name": secret}}}],
                    },
                ],
                "imagePullSecrets": [{"name": ""}],
                "volumes": [
                    {"name": "b", "projected": {"sources": [{"configMap": {"name": map}}]}},
                ],
            }})
        };
        let references = References::new(POD_REFERENCES);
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
