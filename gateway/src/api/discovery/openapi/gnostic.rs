//! OpenAPI v2 as the protobuf of Google's gnostic, which client-go asks for. It is edited at wire
//! level, so the fields that hold no group need not be known.

use kubeveil_proxy::Status;
use prost::{decode_length_delimiter, encode_length_delimiter};

use super::encoding::{Encoding, Piece, Section};
use super::renaming::Renaming;
use super::selection::Entry;
use super::unreadable;
use crate::api::discovery::audience::Audience;

const LENGTH_DELIMITED: usize = 2;
const REFERENCE: &[u8] = b"#/definitions/";

/// For each section: its field in the document, the field of each entry within it, and an entry's type.
const SECTIONS: [(Section, usize, usize, Type); 2] = [
    (Section::Paths, 8, 2, Type::NamedPath),
    (Section::Schemas, 9, 1, Type::NamedSchema),
];

/// The messages through which the name of a group can be reached.
#[derive(Clone, Copy)]
enum Type {
    Text,
    NamedPath,
    Path,
    Operation,
    ParametersItem,
    Parameter,
    BodyParameter,
    Responses,
    NamedResponse,
    ResponseValue,
    Response,
    /// `SchemaItem` and `ItemsItem`.
    Schemas,
    Schema,
    Properties,
    NamedSchema,
    NamedAny,
    Any,
}

impl Type {
    /// The numbers are those of gnostic's `OpenAPIv2.proto`.
    fn field(self, number: usize) -> Option<Self> {
        Some(match (self, number) {
            (Self::NamedPath | Self::NamedSchema, 1)
            | (Self::Operation, 1 | 5)
            | (Self::Schema, 1 | 13)
            | (Self::Any, 2) => Self::Text,
            (Self::NamedPath, 2) => Self::Path,
            (Self::Path, 2..=8) => Self::Operation,
            (Self::Operation, 8) => Self::ParametersItem,
            (Self::Operation, 9) => Self::Responses,
            (Self::Operation, 13) | (Self::Schema, 31) => Self::NamedAny,
            (Self::ParametersItem, 1) => Self::Parameter,
            (Self::Parameter, 1) => Self::BodyParameter,
            (Self::Responses, 1) => Self::NamedResponse,
            (Self::NamedResponse, 2) => Self::ResponseValue,
            (Self::ResponseValue, 1) => Self::Response,
            (Self::Response, 2) | (Self::Schema, 23) => Self::Schemas,
            (Self::BodyParameter, 5) | (Self::Schemas, 1) | (Self::NamedSchema, 2) => Self::Schema,
            (Self::Schema, 25) => Self::Properties,
            (Self::Properties, 1) => Self::NamedSchema,
            (Self::NamedAny, 2) | (Self::Schema, 5 | 20) => Self::Any,
            _ => return None,
        })
    }
}

/// The start of a field.
struct Head {
    number: usize,
    is_delimited: bool,
    /// Where its contents start, and where they end.
    start: usize,
    end: usize,
}

#[derive(Default)]
pub(super) struct Gnostic {
    /// The section that is being read, the number of its entries, and how many of its bytes are left.
    section: Option<(Section, usize, usize)>,
}

impl Encoding for Gnostic {
    fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<(Piece<'a>, usize)>, Status> {
        let Some(head) = Head::of(bytes) else {
            return Ok(None);
        };
        let section = SECTIONS
            .iter()
            .find(|(_, number, ..)| *number == head.number);
        if let (None, Some(&(section, _, of_entry, _))) = (self.section, section) {
            self.section =
                Some((section, of_entry, head.end - head.start)).filter(|(.., left)| *left > 0);
            return Ok(Some((Piece::Punctuation, head.start)));
        }

        let Some(field) = bytes.get(..head.end) else {
            return Ok(None);
        };
        let Some((section, of_entry, left)) = self.section else {
            return Ok(Some((Piece::Other(field), head.end)));
        };
        let left = left.checked_sub(head.end).ok_or_else(damaged)?;
        self.section = (left > 0).then_some((section, of_entry, left));
        if head.number != of_entry {
            return Ok(Some((Piece::Punctuation, head.end)));
        }

        // An entry starts with its name.
        let entry = &field[head.start..];
        let name = Head::of(entry)
            .and_then(|name| entry.get(name.start..name.end))
            .ok_or_else(damaged)?;
        Ok(Some((
            Piece::Entry(section, String::from_utf8_lossy(name).into(), entry),
            head.end,
        )))
    }

    fn is_complete(&self) -> bool {
        self.section.is_none()
    }

    /// A reference is a string of its own, so its length stands before it: in one byte, or in two
    /// of which the first has its top bit set.
    fn references(&self, encoded: &[u8]) -> Vec<String> {
        let name_at = |start: usize| {
            let is_long = *encoded.get(start.checked_sub(2)?)? >= 0x80;
            let length =
                decode_length_delimiter(&encoded[start - 1 - usize::from(is_long)..]).ok()?;
            let name = encoded.get(start + REFERENCE.len()..start + length)?;
            Some(String::from_utf8_lossy(name).into())
        };
        memchr::memmem::find_iter(encoded, REFERENCE)
            .filter_map(name_at)
            .collect()
    }

    fn write(
        &self,
        audience: &Audience,
        others: &[Vec<u8>],
        sections: [Vec<Entry>; 2],
    ) -> Result<Vec<u8>, Status> {
        let mut document = others.concat();
        for ((_, number, of_entry, entry_type), entries) in SECTIONS.into_iter().zip(sections) {
            let mut section = Vec::new();
            for Entry {
                encoded, own_group, ..
            } in entries
            {
                match own_group.map(|group| Renaming::new(audience, &group)) {
                    Some(renaming) => put(
                        &mut section,
                        of_entry,
                        &rename(&renaming, entry_type, &encoded)?,
                    )?,
                    None => put(&mut section, of_entry, &encoded)?,
                }
            }
            put(&mut document, number, &section)?;
        }
        Ok(document)
    }
}

impl Head {
    /// `None` if the bytes stop short of its contents, or are no field.
    fn of(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let tag = decode_length_delimiter(&mut rest).ok()?;
        let length = match tag & 7 {
            0 => rest.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            LENGTH_DELIMITED => decode_length_delimiter(&mut rest).ok()?,
            5 => 4,
            _ => return None,
        };
        let start = bytes.len() - rest.len();
        Some(Self {
            number: tag >> 3,
            is_delimited: tag & 7 == LENGTH_DELIMITED,
            start,
            end: start.checked_add(length)?,
        })
    }
}

fn rename(renaming: &Renaming, of_type: Type, mut encoded: &[u8]) -> Result<Vec<u8>, Status> {
    if matches!(of_type, Type::Text) {
        return Ok(renaming.apply(encoded));
    }
    let mut renamed = Vec::new();
    while !encoded.is_empty() {
        let head = Head::of(encoded).ok_or_else(damaged)?;
        let (field, rest) = encoded.split_at_checked(head.end).ok_or_else(damaged)?;
        match of_type
            .field(head.number)
            .filter(|_| head.is_delimited && renaming.touches(field))
        {
            Some(inner) => put(
                &mut renamed,
                head.number,
                &rename(renaming, inner, &field[head.start..])?,
            )?,
            None => renamed.extend_from_slice(field),
        }
        encoded = rest;
    }
    Ok(renamed)
}

fn put(output: &mut Vec<u8>, number: usize, contents: &[u8]) -> Result<(), Status> {
    for varint in [number << 3 | LENGTH_DELIMITED, contents.len()] {
        encode_length_delimiter(varint, output).map_err(unreadable)?;
    }
    output.extend_from_slice(contents);
    Ok(())
}

fn damaged() -> Status {
    unreadable("its protobuf is damaged")
}
