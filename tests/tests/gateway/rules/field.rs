//! Follows a rule's path through JSON and through protobuf, with none of the translator's code.

use kubeveil_tests::Value;

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug)]
enum Step<'a> {
    Member(&'a str, Vec<u64>),
    Entry(&'a str),
    Each,
    RawJson,
}

#[derive(Debug)]
pub(super) struct Field<'a>(Vec<Step<'a>>);

impl<'a> Field<'a> {
    pub(super) fn parse(path: &'a str) -> Self {
        // An entry's key has dots, and is always last.
        let (members, entry) = path
            .split_once("[\"")
            .map_or((path, None), |(all, key)| (all, Some(key)));
        let mut steps = Vec::new();
        for member in members.split('.') {
            let (member, suffix) = member.split_at(member.find(['[', '{']).unwrap_or(member.len()));
            let (key, numbers) = member.split_once('=').unwrap_or((member, ""));
            steps.push(Step::Member(
                key,
                numbers
                    .split_terminator('/')
                    .map(|n| n.parse().unwrap())
                    .collect(),
            ));
            match suffix {
                "" => {}
                "[]" => steps.push(Step::Each),
                "{json}" => steps.push(Step::RawJson),
                _ => panic!("cannot read {path}"),
            }
        }
        steps.extend(entry.map(|key| Step::Entry(key.strip_suffix("\"]").unwrap())));
        Self(steps)
    }

    /// The path without its numbers, as in `subjects[].name`.
    pub(super) fn plain(&self) -> String {
        let parts = self.0.iter().map(|step| match step {
            Step::Member(key, _) | Step::Entry(key) => format!(".{key}"),
            Step::Each => "[]".into(),
            Step::RawJson => String::new(),
        });
        parts.collect::<String>()[1..].into()
    }

    /// A rule with no numbers is for the copy of an object in the last-applied annotation.
    pub(super) fn is_in_annotation(&self) -> bool {
        matches!(&self.0[0], Step::Member(_, numbers) if numbers.is_empty())
    }

    pub(super) fn in_json(&self, object: &Value) -> Vec<Value> {
        match object["metadata"]["annotations"][LAST_APPLIED].as_str() {
            Some(copy) if self.is_in_annotation() => {
                json_at(&self.0, &serde_json::from_str(copy).unwrap())
            }
            _ => json_at(&self.0, object),
        }
    }

    /// Each occurrence, as `decode` reads it; or as JSON, where the message embeds that.
    pub(super) fn in_protobuf(
        &self,
        message: &[u8],
        decode: impl Fn(&[u8]) -> Value,
    ) -> Vec<Value> {
        let mut found = vec![message];
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Member(_, numbers) => {
                    for &number in numbers {
                        found = found
                            .into_iter()
                            .flat_map(|message| members(message, number))
                            .collect();
                    }
                }
                Step::Entry(key) => {
                    found.retain(|entry| members(entry, 1) == [key.as_bytes()]);
                    found = found
                        .into_iter()
                        .flat_map(|entry| members(entry, 2))
                        .collect();
                }
                Step::Each => {}
                Step::RawJson => {
                    let raw = found
                        .into_iter()
                        .flat_map(|extension| members(extension, 1));
                    let rest = &self.0[index + 1..];
                    return raw
                        .flat_map(|raw| json_at(rest, &serde_json::from_slice(raw).unwrap()))
                        .collect();
                }
            }
        }
        // Go encodes an unset string as an empty one.
        found
            .into_iter()
            .filter(|bytes| !bytes.is_empty())
            .map(decode)
            .collect()
    }

    /// A message that holds `text` at this path, and nothing else.
    pub(super) fn encode(&self, text: &str) -> Vec<u8> {
        let numbers = self.0.iter().flat_map(|step| {
            if let Step::Member(_, numbers) = step {
                &numbers[..]
            } else {
                &[]
            }
        });
        numbers
            .rev()
            .fold(text.into(), |inner, &number| member(number, &inner))
    }
}

fn json_at(steps: &[Step<'_>], value: &Value) -> Vec<Value> {
    match steps.split_first() {
        _ if value.is_null() => Vec::new(),
        None => vec![value.clone()],
        Some((Step::Member(key, _) | Step::Entry(key), rest)) => json_at(rest, &value[key]),
        Some((Step::Each, rest)) => value
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|item| json_at(rest, item))
            .collect(),
        Some((Step::RawJson, rest)) => json_at(rest, value),
    }
}

/// The object inside a body's envelope.
pub(crate) fn unwrap_envelope(body: &[u8]) -> &[u8] {
    let envelope = body.strip_prefix(b"k8s\0");
    members(
        envelope.unwrap_or_else(|| panic!("no protobuf: {}", String::from_utf8_lossy(body))),
        2,
    )[0]
}

/// A request's body.
pub(crate) fn envelope(api_version: &str, kind: &str, object: &[u8]) -> Vec<u8> {
    [
        &b"k8s\0"[..],
        &member(
            1,
            &[
                member(1, api_version.as_bytes()),
                member(2, kind.as_bytes()),
            ]
            .concat(),
        ),
        &member(2, object),
    ]
    .concat()
}

/// One length-delimited field.
pub(crate) fn member(number: u64, contents: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for mut value in [number << 3 | 2, contents.len() as u64] {
        while value >= 0x80 {
            encoded.push(value as u8 | 0x80);
            value >>= 7;
        }
        encoded.push(value as u8);
    }
    [&encoded, contents].concat()
}

/// The contents of each length-delimited field with this number.
pub(crate) fn members(mut message: &[u8], number: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message);
        let value = varint(&mut message);
        assert!(matches!(tag & 7, 0 | 2), "this is no Kubernetes message");
        if tag & 7 == 2 {
            let contents = message.split_off(..value as usize).unwrap();
            found.extend((tag >> 3 == number).then_some(contents));
        }
    }
    found
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let groups = bytes.split_off(..length).unwrap();
    groups
        .iter()
        .rev()
        .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}
