//! Carries a small message to a [`Tree`] and back, so that one transformation serves both
//! encodings.

use std::collections::HashSet;
use std::ops::Range;

use super::wire;
use crate::Error;
use crate::mapper::{Field, FieldType};
use crate::tree::Tree;

/// Holds the fields that the schema does not list, byte for byte. No Kubernetes field has this
/// name.
const OTHER_FIELDS: &str = "";

/// Reads the message at `message`. A field that must occur once and repeats is refused, since the
/// API server would take the last one.
pub(super) fn decode(
    schema: &[Field],
    buffer: &[u8],
    message: Range<usize>,
) -> Result<Tree, Error> {
    let mut tree = Tree::Object(Vec::new());
    let mut map_keys = HashSet::new();
    for field in wire::fields(buffer, message) {
        let field = field?;
        let Some(Field {
            key, field_type, ..
        }) = schema.iter().find(|known| known.number == field.number)
        else {
            for byte in &buffer[field.whole] {
                tree.push(OTHER_FIELDS, Tree::Number((*byte).into()));
            }
            continue;
        };
        match field_type {
            FieldType::Text if tree.get(key).is_some() => {
                return Err(Error::DuplicateField((*key).to_owned()));
            }
            FieldType::Text => tree.set(key, wire::text(buffer, Some(&field))?.into()),
            FieldType::Texts => tree.push(key, wire::text(buffer, Some(&field))?.into()),
            FieldType::Records(schema) => {
                tree.push(key, decode(schema, buffer, field.contents()?)?)
            }
            FieldType::TextMap => {
                let [name, value] = wire::leading_fields(buffer, field.contents()?)?;
                let name = wire::text(buffer, name.as_ref())?;
                if !map_keys.insert((field.number, name)) {
                    return Err(Error::DuplicateField(name.to_owned()));
                }
                let entry = (name.to_owned(), wire::text(buffer, value.as_ref())?.into());
                match tree.get_mut(key) {
                    Some(Tree::Object(entries)) => entries.push(entry),
                    _ => tree.set(key, Tree::Object(vec![entry])),
                }
            }
        }
    }
    Ok(tree)
}

/// Writes the schema's fields, and then all the others as they were read.
pub(super) fn encode(schema: &[Field], tree: &Tree) -> Vec<u8> {
    let mut output = Vec::new();
    for Field {
        key,
        number,
        field_type,
    } in schema
    {
        let mut put = |contents: &[u8]| wire::put_field(&mut output, *number, contents);
        match (tree.get(key), field_type) {
            (Some(Tree::Array(records)), FieldType::Records(schema)) => {
                for record in records {
                    put(&encode(schema, record));
                }
            }
            (Some(Tree::Array(texts)), _) => {
                for text in texts {
                    put(text_bytes(text));
                }
            }
            (Some(Tree::Object(entries)), _) => {
                for (name, value) in entries {
                    let mut entry = Vec::new();
                    wire::put_field(&mut entry, 1, name.as_bytes());
                    wire::put_field(&mut entry, 2, text_bytes(value));
                    put(&entry);
                }
            }
            (Some(text), _) => put(text_bytes(text)),
            (None, _) => {}
        }
    }

    if let Some(Tree::Array(bytes)) = tree.get(OTHER_FIELDS) {
        output.extend(bytes.iter().filter_map(|byte| match byte {
            Tree::Number(byte) => byte.as_u64().map(|byte| byte as u8),
            _ => None,
        }));
    }
    output
}

fn text_bytes(tree: &Tree) -> &[u8] {
    match tree {
        Tree::String(text) => text.as_bytes(),
        _ => &[],
    }
}
