//! Writes YAML in the API server's own style, which no serializer crate follows: sorted keys,
//! sequences that are not indented, and quotes around whatever YAML 1.1 would take for another
//! type.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::Error;

const MAX_DEPTH: usize = 128;
/// Indentation can make deep JSON a hundred times as long.
const MAX_BYTES: usize = 32 << 20;

/// An object's members, sorted and not yet parsed. A tree of the whole would take many times the
/// text's size.
pub(super) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Converts a JSON document to YAML, laid out as the API server would.
pub fn json_to_yaml(json: &[u8]) -> Result<String, Error> {
    let document = serde_json::from_slice(json).map_err(Error::json)?;
    let mut yaml = String::with_capacity(json.len());
    write_value(&mut yaml, document, 0, 0)?;
    Ok(yaml)
}

/// Starts on the current line, and indents any further lines by `indent`.
pub(super) fn write_value(
    yaml: &mut String,
    value: &RawValue,
    indent: usize,
    depth: usize,
) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(Error::json("recursion limit exceeded"));
    }

    if yaml.len() > MAX_BYTES {
        return Err(Error::TooLarge(MAX_BYTES));
    }
    let json = value.get();
    match opening_bracket(value) {
        Some(b'{') => {
            let members = serde_json::from_str(json).map_err(Error::json)?;
            write_members(yaml, members, indent, depth)?;
        }
        Some(_) => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(Error::json)?;
            for (index, element) in elements.into_iter().enumerate() {
                pad(yaml, if index == 0 { 0 } else { indent });
                yaml.push_str("- ");
                write_value(yaml, element, indent + 2, depth + 1)?;
            }
        }
        None if json.starts_with('"') => {
            let text: String = serde_json::from_str(json).map_err(Error::json)?;
            write_string(yaml, &text, indent);
        }
        None => {
            let scalar: serde_json::Value = serde_json::from_str(json).map_err(Error::json)?;
            yaml.extend([&scalar.to_string(), "\n"]);
        }
    }
    Ok(())
}

pub(super) fn write_members(
    yaml: &mut String,
    members: Members<'_>,
    indent: usize,
    depth: usize,
) -> Result<(), Error> {
    for (index, (key, member)) in members.into_iter().enumerate() {
        pad(yaml, if index == 0 { 0 } else { indent });
        write_on_one_line(yaml, &key);
        let bracket = opening_bracket(member);
        let inner = if bracket == Some(b'[') {
            indent
        } else {
            indent + 2
        };
        yaml.push_str(if bracket.is_some() { ":\n" } else { ": " });
        pad(yaml, if bracket.is_some() { inner } else { 0 });
        write_value(yaml, member, inner, depth + 1)?;
    }
    Ok(())
}

/// The opening bracket of an object or an array that is not empty.
fn opening_bracket(value: &RawValue) -> Option<u8> {
    let (&first, rest) = value.get().as_bytes().split_first()?;
    (matches!(first, b'{' | b'[') && rest.trim_ascii_start().len() > 1).then_some(first)
}

fn write_string(yaml: &mut String, text: &str, indent: usize) {
    if !suits_a_block(text) {
        write_on_one_line(yaml, text);
        return yaml.push('\n');
    }
    yaml.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        pad(yaml, if line.is_empty() { 0 } else { indent.max(2) });
        yaml.extend([line, "\n"]);
    }
}

fn write_on_one_line(yaml: &mut String, text: &str) {
    if text.contains(is_unprintable) || may_be_another_type(text) {
        yaml.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' => yaml.extend(['\\', character]),
                '\n' => yaml.push_str(r"\n"),
                '\t' => yaml.push_str(r"\t"),
                _ if is_unprintable(character) => {
                    yaml.push_str(&format!(r"\u{:04X}", u32::from(character)))
                }
                _ => yaml.push(character),
            }
        }
        yaml.push('"');
    } else if has_syntax(text) {
        yaml.extend(["'", &text.replace('\'', "''"), "'"]);
    } else {
        yaml.push_str(text);
    }
}

/// Whether the text has several lines, and a literal block (`|`) would keep every character of it.
fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.contains(" \n")
        && !text.ends_with(' ')
        && !text.contains(|character| character != '\n' && is_unprintable(character))
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// Whether YAML 1.1 could read the text, without quotes, as a boolean, a number, a date or null.
fn may_be_another_type(text: &str) -> bool {
    const WORDS: [&str; 15] = [
        "", "~", "null", "true", "false", "yes", "no", "on", "off", "y", "n", ".inf", ".nan", "<<",
        "=",
    ];
    let unsigned = text
        .strip_prefix(['+', '-'])
        .filter(|rest| !rest.is_empty())
        .unwrap_or(text);
    let digits = unsigned.replace(['_', ':'], "");
    let is_number = unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && (digits.parse::<f64>().is_ok()
            || ["0x", "0o", "0b"]
                .iter()
                .any(|base| digits.starts_with(base)));
    let is_date = matches!(
        text.as_bytes(),
        [
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            b'-',
            b'0'..=b'9',
            ..
        ]
    );
    is_number || is_date || WORDS.iter().any(|word| unsigned.eq_ignore_ascii_case(word))
}

/// Whether the text, without quotes, would be read as a part of YAML's own syntax.
fn has_syntax(text: &str) -> bool {
    text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn pad(yaml: &mut String, spaces: usize) {
    yaml.extend(std::iter::repeat_n(' ', spaces));
}
