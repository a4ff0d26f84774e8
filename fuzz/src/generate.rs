//! Turns the fuzzer's bytes into objects that have values where the rules look.

use arbitrary::{Result, Unstructured};
use serde_json::{Value, json};

use crate::NAME_LABEL;
use crate::schema::{Kind, Step};

const WORDS: &[&str] = &[
    "acme--shop",
    "shop",
    "other--shop",
    "acme--",
    "",
    "host:x",
    "kubeveil:acme:ann",
    "in acme--a.",
    "system:serviceaccount:acme--a:b",
    "system:serviceaccounts:a",
    "User",
    "Group",
    "Namespace",
    "v1",
    NAME_LABEL,
    "kubeveil.dev/tenant",
    "In",
    "acme",
    "namespace",
    "metadata",
    "name",
    "0",
    "\\",
    "\"}]:,{[",
    r#"{"metadata":{"namespace":"acme--shop"}}"#,
];

pub fn text(input: &mut Unstructured) -> Result<String> {
    let word = *input.choose(WORDS)?;
    Ok(if input.ratio(1, 5)? {
        format!("{word}{}", input.arbitrary::<&str>()?)
    } else {
        word.into()
    })
}

/// An object that [`Kind::fits`], unless `is_wild` lets other things stand in for its parts.
pub fn object(input: &mut Unstructured, kind: &Kind, is_wild: bool) -> Result<Value> {
    let paths: Vec<_> = kind.strings.iter().map(Vec::as_slice).collect();
    Ok(Some(part(input, &paths, is_wild)?)
        .filter(Value::is_object)
        .unwrap_or(json!({})))
}

/// The part of an object from which `paths` lead on.
pub fn part(input: &mut Unstructured, paths: &[&[Step]], is_wild: bool) -> Result<Value> {
    let mut value = Value::Null;
    for _ in 0..input.int_in_range(1..=8)? {
        let path = *input.choose(paths)?;
        plant(input, &mut value, path, is_wild)?;
    }
    Ok(value)
}

fn plant(input: &mut Unstructured, at: &mut Value, path: &[Step], is_wild: bool) -> Result<()> {
    // Input that has run out gives zeros, which must mean nothing unusual.
    let oddity = if is_wild {
        input.int_in_range(0..=31)?
    } else {
        0
    };
    match (path, oddity) {
        (_, 31) => {
            *at = input
                .choose(&[json!(null), json!(-7), json!(true), json!({}), json!([])])?
                .clone()
        }
        ([], 0..=27) | (_, 30) => *at = text(input)?.into(),
        ([], _) => *at = json!({text(input)?: text(input)?}),
        ([_, rest @ ..], 29) => {
            let key = text(input)?;
            plant(input, member(at, &key), rest, is_wild)?;
        }
        ([Step::Member(key, _) | Step::Entry(key), rest @ ..], _) => {
            plant(input, member(at, key), rest, is_wild)?
        }
        ([Step::Each, rest @ ..], _) => {
            let mut elements = at.as_array().cloned().unwrap_or_default();
            let mut last = if input.arbitrary()? {
                None
            } else {
                elements.pop()
            }
            .unwrap_or_default();
            plant(input, &mut last, rest, is_wild)?;
            elements.push(last);
            *at = elements.into();
        }
    }
    Ok(())
}

fn member<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    if !object.is_object() {
        *object = json!({});
    }
    &mut object[key]
}

/// Writes JSON with needless white space and escapes.
pub fn spell(input: &mut Unstructured, value: &Value) -> Result<String> {
    let style: u8 = input.arbitrary()?;
    let space = if style & 7 == 7 {
        " \n\t".repeat(usize::from(style >> 3))
    } else {
        String::new()
    };
    let join = |parts: Result<Vec<String>>| Ok(parts?.join(","));
    let spelled = match value {
        Value::Array(all) => format!(
            "[{}{space}]",
            join(all.iter().map(|one| spell(input, one)).collect())?
        ),
        Value::Object(all) => {
            let mut member =
                |key: &str, value| Ok(spell(input, &key.into())? + ":" + &spell(input, value)?);
            format!(
                "{{{}{space}}}",
                join(all.iter().map(|(key, value)| member(key, value)).collect())?
            )
        }
        Value::String(text) if style & 7 == 6 => {
            let spell = |character: char| match character {
                'n' | 's' | 'N' | '/' => format!("\\u{:04x}", u32::from(character)),
                other => json!(other).to_string()[1..]
                    .strip_suffix('"')
                    .unwrap()
                    .to_owned(),
            };
            format!("\"{}\"", text.chars().map(spell).collect::<String>())
        }
        other => other.to_string(),
    };
    Ok(format!("{space}{spelled}{space}"))
}

/// Now and then, replaces a few stretches with other bytes, or repeats them.
pub fn damage(input: &mut Unstructured, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    for _ in 0..input.int_in_range(0..=7usize)?.saturating_sub(4) {
        let start = input.int_in_range(0..=bytes.len())?;
        let stretch = start..bytes.len().min(start + input.int_in_range(0..=63)?);
        let other = if input.arbitrary()? {
            bytes[stretch.clone()].repeat(2)
        } else {
            input.arbitrary::<&[u8]>()?.into()
        };
        bytes.splice(stretch, other);
    }
    Ok(bytes)
}
