//! Protobuf to and from trees, along a kind's paths.

use serde_json::{Value, json};

use crate::schema::{Kind, Step};

const MAGIC: &[u8] = b"k8s\0";
const DELIMITED: u64 = 2;

pub fn encode(kind: &Kind, object: &Value) -> Vec<u8> {
    encode_part(&paths_of(kind), object)
}

pub fn in_envelope(message: &[u8]) -> Vec<u8> {
    [MAGIC, &field(2, message)].concat()
}

/// Reads a body. Fields that no path names are kept as bytes, under their tags.
pub fn decode(kind: &Kind, body: &[u8]) -> Option<Value> {
    let [(_, message)] = fields(body.strip_prefix(MAGIC)?)?[..] else {
        return None;
    };
    decode_part(&paths_of(kind), message)
}

fn paths_of(kind: &Kind) -> Vec<&[Step]> {
    kind.strings.iter().map(Vec::as_slice).collect()
}

fn after<'a>(paths: &[&'a [Step]], step: &Step) -> Vec<&'a [Step]> {
    paths
        .iter()
        .filter_map(|path| path.strip_prefix(std::slice::from_ref(step)))
        .collect()
}

/// The key and number of the member that `is_wanted` picks, and the paths within it.
fn member<'a>(
    paths: &[&'a [Step]],
    is_wanted: impl Fn(&str, u64) -> bool,
) -> Option<(&'a str, u64, Vec<&'a [Step]>)> {
    paths.iter().find_map(|path| match path.first()? {
        step @ Step::Member(key, number) if is_wanted(key, *number) => {
            Some((&**key, *number, after(paths, step)))
        }
        _ => None,
    })
}

fn encode_part(paths: &[&[Step]], value: &Value) -> Vec<u8> {
    let Value::Object(members) = value else {
        return value.as_str().unwrap_or_default().into();
    };
    let mut message = Vec::new();
    for (key, value) in members {
        let (_, number, within) = member(paths, |name, _| name == key).unwrap();
        let contents = match (within[0].first(), value) {
            (_, Value::Array(all)) => all
                .iter()
                .map(|one| encode_part(&after(&within, &Step::Each), one))
                .collect(),
            (Some(Step::Entry(_)), Value::Object(entries)) => (entries.iter())
                .map(|(key, text)| {
                    [field(1, key.as_bytes()), field(2, &encode_part(&[], text))].concat()
                })
                .collect(),
            _ => vec![encode_part(&within, value)],
        };
        message.extend(contents.iter().flat_map(|contents| field(number, contents)));
    }
    message
}

fn decode_part(paths: &[&[Step]], bytes: &[u8]) -> Option<Value> {
    if paths.iter().all(|path| path.is_empty()) {
        return Some(String::from_utf8_lossy(bytes).into());
    }
    let mut object = json!({});
    for (tag, contents) in fields(bytes)? {
        let Some((key, _, within)) = member(paths, |_, number| tag == number << 3 | DELIMITED)
        else {
            push(&mut object[tag.to_string()], contents.into());
            continue;
        };
        match within[0].first() {
            Some(Step::Each) => push(
                &mut object[key],
                decode_part(&after(&within, &Step::Each), contents)?,
            ),
            Some(Step::Entry(_)) => {
                let entry = fields(contents)?;
                let part = |number: u64| {
                    entry
                        .iter()
                        .rfind(|(tag, _)| *tag == number << 3 | DELIMITED)
                };
                let [name, text] = [1, 2]
                    .map(|number| String::from_utf8_lossy(part(number).map_or(&[], |part| part.1)));
                object[key][&*name] = text.into();
            }
            _ => object[key] = decode_part(&within, contents)?,
        }
    }
    Some(object)
}

fn push(array: &mut Value, element: Value) {
    match array {
        Value::Array(elements) => elements.push(element),
        _ => *array = json!([element]),
    }
}

/// Each field's tag and contents.
fn fields(mut bytes: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let tag = varint(&mut bytes)?;
        let length = match tag & 7 {
            0 => bytes.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            5 => 4,
            DELIMITED => varint(&mut bytes)? as usize,
            _ => return None,
        };
        fields.push((tag, bytes.split_off(..length)?));
    }
    Some(fields)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let encoded = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
    Some(
        encoded
            .iter()
            .rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    )
}

fn field(number: u64, contents: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut value in [number << 3 | DELIMITED, contents.len() as u64] {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes.extend(contents);
    bytes
}
