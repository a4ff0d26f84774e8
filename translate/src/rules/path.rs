//! The notation for a field: its JSON path, with the protobuf numbers beside the keys.
//!
//! | Written | Means |
//! |---|---|
//! | `spec=2.replicas=1` | members, with their field numbers; a custom resource has none |
//! | `subjects=2[]` | each element of an array |
//! | `labels=11["a.b/c"]` | one entry of a map |
//! | `ephemeral=2/29` | field 29 of a message in field 2 that JSON inlines |
//! | `data=2{json}` | a `RawExtension`: what follows is JSON in either encoding |

use crate::Error;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    Member { key: String, numbers: Vec<u32> },
    Entry(String),
    Each,
    RawJson,
}

pub(crate) fn parse(path: &str) -> Result<Vec<Step>, Error> {
    let invalid = |reason| Error::Rule {
        path: path.to_owned(),
        reason,
    };

    let mut steps = Vec::new();
    let mut rest = path;
    loop {
        let (member, after) = rest.split_at(rest.find(['.', '[', '{']).unwrap_or(rest.len()));
        let (key, numbers) = member.split_once('=').unwrap_or((member, ""));
        if !is_key(key) {
            return Err(invalid(
                "expected a field's name, as in spec.targets[].namespace",
            ));
        }
        let numbers = numbers
            .split_terminator('/')
            .map(str::parse)
            .collect::<Result<_, _>>();
        steps.push(Step::Member {
            key: key.to_owned(),
            numbers: numbers.map_err(|_| invalid("bad field number"))?,
        });

        rest = after;
        while !rest.is_empty() && !rest.starts_with('.') {
            let (step, after) = suffix(rest).ok_or_else(|| invalid(r#"expected [] or ["key"]"#))?;
            steps.push(step);
            rest = after;
        }
        match rest.strip_prefix('.') {
            Some(after) => rest = after,
            None => return Ok(steps),
        }
    }
}

/// Reads one `[]`, `{json}` or `["key"]`, and returns the text after it too.
fn suffix(text: &str) -> Option<(Step, &str)> {
    if let Some(after) = text.strip_prefix("[]") {
        return Some((Step::Each, after));
    }
    if let Some(after) = text.strip_prefix("{json}") {
        return Some((Step::RawJson, after));
    }
    let (key, after) = text.strip_prefix("[\"")?.split_once("\"]")?;
    // The JSON patcher compares a key's bytes before it knows where the string ends.
    let needs_no_escape = !key.contains(['"', '\\']);
    needs_no_escape.then(|| (Step::Entry(key.to_owned()), after))
}

fn is_key(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-:".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}
