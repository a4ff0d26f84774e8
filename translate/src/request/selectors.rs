//! Field and label selectors in a query.

use std::fmt;

use crate::Error;
use crate::names::NAME_LABEL;

/// One term of a field selector.
#[derive(Debug, PartialEq)]
pub(crate) struct Term {
    pub(crate) field: String,
    pub(crate) is_equal: bool,
    pub(crate) value: String,
}

impl fmt::Display for Term {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self
            .value
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        let operator = if self.is_equal { "=" } else { "!=" };
        write!(formatter, "{}{operator}{value}", self.field)
    }
}

/// Splits a field selector at each comma that no backslash escapes.
pub(crate) fn parse_fields(selector: &str) -> Result<Vec<Term>, Error> {
    let mut is_escaped = false;
    let is_separator = move |character| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && character == '\\';
        !was_escaped && character == ','
    };
    selector
        .split(is_separator)
        .filter(|term| !term.is_empty())
        .map(parse_term)
        .collect()
}

pub(crate) fn write_fields(terms: &[Term]) -> String {
    terms
        .iter()
        .map(Term::to_string)
        .collect::<Vec<_>>()
        .join(",")
}

fn parse_term(term: &str) -> Result<Term, Error> {
    let invalid = || Error::Selector(format!("can't understand {term:?}"));
    let (before, after) = term.split_once('=').ok_or_else(invalid)?;
    let (field, is_equal, escaped) = match before.strip_suffix('!') {
        Some(field) => (field, false, after),
        None => (before, true, after.strip_prefix('=').unwrap_or(after)),
    };

    let mut value = String::new();
    let mut characters = escaped.chars();
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters
                .next()
                .filter(|next| matches!(next, '\\' | ',' | '='))
                .ok_or_else(invalid)?,
            '=' => return Err(invalid()),
            plain => plain,
        });
    }

    Ok(Term {
        field: field.to_owned(),
        is_equal,
        value,
    })
}

/// Maps the values that a label selector compares with a namespace's name, and keeps all else.
pub(crate) fn map_name_label(
    selector: &str,
    map: impl Fn(&str) -> Result<String, Error>,
) -> Result<String, Error> {
    let mut mapped = String::new();
    let mut expecting = Expecting::Key;
    let mut in_set = false;
    for piece in selector.split_inclusive(is_delimiter) {
        let (word, delimiter) = piece.split_at(piece.trim_end_matches(is_delimiter).len());
        if expecting == Expecting::NameValue && !word.is_empty() {
            mapped.push_str(&map(word)?);
        } else {
            mapped.push_str(word);
        }
        mapped.push_str(delimiter);
        if expecting == Expecting::Key && !word.is_empty() {
            expecting = if word == NAME_LABEL {
                Expecting::NameOperator
            } else {
                Expecting::NextRequirement
            };
        }
        // A comma within `in (a, b)` separates values, and not requirements.
        in_set = (in_set || delimiter == "(") && delimiter != ")";
        match delimiter {
            "=" | "(" if expecting == Expecting::NameOperator => expecting = Expecting::NameValue,
            "," if !in_set => expecting = Expecting::Key,
            _ => {}
        }
    }
    Ok(mapped)
}

/// What the next word of a label selector is.
#[derive(PartialEq)]
enum Expecting {
    Key,
    NameOperator,
    NameValue,
    NextRequirement,
}

fn is_delimiter(character: char) -> bool {
    matches!(
        character,
        '=' | '!' | '(' | ')' | ',' | '<' | '>' | ' ' | '\t' | '\r' | '\n'
    )
}
