//! The content of either kind: reading it strictly, and writing it in one spelling.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::{Value, json};

use crate::kinds::contract::{Context, Invalid, StoredRefusal, StoredWrite};
use crate::model::rbac::RbacKind;

/// What is particular to the roles, and to the bindings. Both are wholly inert on the host.
pub(super) trait Content: Sync {
    fn kind(&self) -> RbacKind;

    /// The top-level fields of the content. The last one is blamed if the content is too large.
    fn fields(&self) -> &'static [&'static str];

    /// An object as JSON, from the message inside a protobuf body.
    fn decode(&self, message: &[u8]) -> Option<Value>;

    /// Checks the content, which for a server-side apply may be a part, and fills in its defaults.
    fn to_host(&self, content: Value) -> Result<Value, Invalid>;

    /// Sets the fields without which the host would refuse the inert object.
    fn fill_inert(&self, _stored: &mut Value) {}

    /// Completes an object that has its content back.
    fn to_virtual(&self, _context: &Context, _object: &mut Value) {}

    /// Fills in a Table's cells after the first, which is the name.
    fn fill_cells(&self, _object: &Value, _cells: &mut [Value]) {}

    fn validate(&self, context: &Context, write: StoredWrite<'_>) -> Result<(), StoredRefusal>;
}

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
