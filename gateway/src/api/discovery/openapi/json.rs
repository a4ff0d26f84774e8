//! OpenAPI as JSON, read one member at a time.

use kubeveil_proxy::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::encoding::{Encoding, Piece, Section};
use super::renaming::Renaming;
use super::selection::Entry;
use super::unreadable;
use crate::api::discovery::audience::Audience;

/// A document of version 2.
#[derive(Default)]
pub(super) struct Json {
    is_open: bool,
    is_closed: bool,
    section: Option<Section>,
}

impl Encoding for Json {
    fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<(Piece<'a>, usize)>, Status> {
        match bytes.first() {
            None => return Ok(None),
            Some(b'"') => {}
            Some(punctuation) => {
                match punctuation {
                    b'{' if !self.is_open => self.is_open = true,
                    b'}' => self.is_closed = self.section.take().is_none(),
                    b',' | ..=b' ' => {}
                    _ => return Err(unreadable("it is not an object")),
                }
                return Ok(Some((Piece::Punctuation, 1)));
            }
        }
        let Some((key, after_key)) = value_at::<String>(bytes, 0)? else {
            return Ok(None);
        };
        let mut before_value = bytes[after_key..].iter();
        let Some(gap) = before_value.position(|byte| !matches!(byte, b':' | ..=b' ')) else {
            return Ok(None);
        };

        let value = after_key + gap;
        let section = match &*key {
            "paths" => Some(Section::Paths),
            "definitions" => Some(Section::Schemas),
            _ => None,
        };
        if self.section.is_none() && section.is_some() && bytes[value] == b'{' {
            self.section = section;
            return Ok(Some((Piece::Punctuation, value + 1)));
        }
        Ok(value_at::<&RawValue>(bytes, value)?.map(|(_, end)| {
            let piece = match self.section {
                Some(section) => Piece::Entry(section, key, &bytes[..end]),
                None => Piece::Other(&bytes[..end]),
            };
            (piece, end)
        }))
    }

    fn is_complete(&self) -> bool {
        self.is_closed
    }

    fn references(&self, encoded: &[u8]) -> Vec<String> {
        references(encoded, "\"#/definitions/")
    }

    fn write(
        &self,
        audience: &Audience,
        others: &[Vec<u8>],
        [paths, schemas]: [Vec<Entry>; 2],
    ) -> Result<Vec<u8>, Status> {
        let mut members = others.to_vec();
        for (key, entries) in [("paths", paths), ("definitions", schemas)] {
            members.push(
                [
                    format!("\"{key}\":").as_bytes(),
                    &object_of(audience, &entries),
                ]
                .concat(),
            );
        }
        Ok([b"{", &*members.join(&b','), b"}"].concat())
    }
}

/// One member, as an [`Entry`] holds it.
pub(super) fn member(key: &str, value: &RawValue) -> Vec<u8> {
    format!("{}:{value}", Value::from(key)).into()
}

/// The object with these members, under the tenant's names.
pub(super) fn object_of(audience: &Audience, entries: &[Entry]) -> Vec<u8> {
    let mut object = vec![b'{'];
    for (position, entry) in entries.iter().enumerate() {
        if position > 0 {
            object.push(b',');
        }
        match &entry.own_group {
            Some(group) => object.extend(Renaming::new(audience, group).apply(&entry.encoded)),
            None => object.extend_from_slice(&entry.encoded),
        }
    }
    object.push(b'}');
    object
}

/// What follows each `prefix`, up to the end of its string.
pub(super) fn references(encoded: &[u8], prefix: &str) -> Vec<String> {
    let starts = memchr::memmem::find_iter(encoded, prefix);
    let names = starts.filter_map(|start| {
        encoded[start + prefix.len()..]
            .split(|byte| *byte == b'"')
            .next()
    });
    names
        .map(|name| String::from_utf8_lossy(name).into())
        .collect()
}

/// The value that begins at `start`, and where it ends. `None` if it has not arrived whole.
fn value_at<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
    start: usize,
) -> Result<Option<(T, usize)>, Status> {
    let mut values = Deserializer::from_slice(&bytes[start..]).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(Some((value, start + values.byte_offset()))),
        Some(Err(cause)) if !cause.is_eof() => Err(unreadable(cause)),
        _ => Ok(None),
    }
}
