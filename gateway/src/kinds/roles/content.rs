//! Reading the content of either kind strictly, and writing it in one spelling.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::{Value, json};

use crate::kinds::contract::Invalid;

/// A misspelt `resourceNames` that was dropped in silence would widen a rule.
pub(super) fn parse<T: DeserializeOwned>(content: Value) -> Result<T, Invalid> {
    let mut unknown = None;
    let parsed = serde_ignored::deserialize(content, |path| unknown = Some(field_path(&path)));
    match (parsed, unknown) {
        (Err(cause), _) => Err(Invalid::new("", cause)),
        (Ok(_), Some(path)) => Err(Invalid::new("", format!("unknown field `{path}`"))),
        (Ok(parsed), None) => Ok(parsed),
    }
}

/// As the API server names a field, such as `rules[0].verbs`.
fn field_path(path: &Path<'_>) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map {
            parent: Path::Root,
            key,
        } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_path(parent),
    }
}

/// As the API server writes it, with no empty fields. Then a write that changes nothing stores
/// nothing.
pub(super) fn canonical(content: &impl Serialize) -> Value {
    let mut content = json!(content);
    drop_empty_fields(&mut content);
    content
}

fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_empty_fields(item);
            }
        }
        Value::Object(members) => members.retain(|key, member| {
            // These are maps of strings, in which an empty value counts.
            if matches!(&**key, "annotations" | "labels" | "matchLabels") {
                return member.as_object().is_some_and(|map| !map.is_empty());
            }
            drop_empty_fields(member);
            !(member.is_null() || *member == "" || member.as_array().is_some_and(Vec::is_empty))
        }),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

pub(super) fn require(holds: bool, field: &str, why: &str) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid::new(field, why))
    }
}
