//! Cuts a list into its items, so that only one of them is in memory at a time.

use bytes::{Buf, Bytes};

use super::MAX_VALUE;

use super::simd::Backend;
use super::skip::{Skip, find_end};
use crate::Error;

/// Takes the items out of a list, or the rows out of a Table, while it streams past.
#[derive(Debug, Default)]
pub struct JsonItems {
    backend: Backend,
    /// All the rest of the document.
    envelope: Vec<u8>,
    in_items: bool,
    /// How much of the envelope comes before the first item.
    head_length: Option<usize>,
    unfinished: Option<Skip>,
    /// The start of an item that a chunk boundary has cut.
    held: Vec<u8>,
}

impl JsonItems {
    /// Appends each item that ends in this chunk to `items`.
    pub fn feed(&mut self, mut chunk: Bytes, items: &mut Vec<Bytes>) -> Result<(), Error> {
        while let Some(&first) = chunk.first() {
            let (mut skip, read) = match self.unfinished.take() {
                Some(skip) => (skip, 0),
                None if self.take_punctuation(first) => {
                    chunk.advance(1);
                    continue;
                }
                None => (Skip::after(first), 1),
            };

            let end = find_end(self.backend, &mut skip, &chunk, read);
            self.unfinished = end.is_none().then_some(skip);
            let part = chunk.split_to(end.unwrap_or(chunk.len()));
            self.keep(part, end.is_some(), items);

            if self.held.len().max(self.envelope.len()) > MAX_VALUE {
                return Err(Error::TooLarge(MAX_VALUE));
            }
        }
        Ok(())
    }

    /// The document up to its first item, once that has begun.
    pub(crate) fn head(&self) -> Option<&[u8]> {
        self.head_length.map(|length| &self.envelope[..length])
    }

    /// The document without its items. If the input stopped short, this is no valid JSON either.
    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    /// Puts a part of a value where it belongs: in the envelope, or in an item.
    fn keep(&mut self, part: Bytes, ends_value: bool, items: &mut Vec<Bytes>) {
        if !self.in_items {
            return self.envelope.extend_from_slice(&part);
        }

        self.head_length.get_or_insert(self.envelope.len());
        if !ends_value {
            self.held.extend_from_slice(&part);
        } else if self.held.is_empty() {
            items.push(part);
        } else {
            let start = std::mem::take(&mut self.held);
            items.push([&*start, &part].concat().into());
        }
    }

    /// Consumes `byte` unless it starts a value that is to be taken whole.
    fn take_punctuation(&mut self, byte: u8) -> bool {
        match byte {
            ..=b' ' => return true,
            b',' if self.in_items => return true,
            b']' => self.in_items = false,
            _ if self.in_items => return false,
            b'[' if self.envelope.ends_with(br#""items":"#)
                || self.envelope.ends_with(br#""rows":"#) =>
            {
                self.in_items = true;
            }
            b'{' if self.envelope.is_empty() => {}
            b',' | b':' | b'}' => {}
            _ => return false,
        }
        self.envelope.push(byte);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_and_envelope_are_the_same_at_every_split() {
        let expected = [r#"{"items": [{"a":"]\""}]}"#, "{}"];
        let json = format!(
            r#"{{ "n": 12, "m": {{"items":[1]}}, "items" : [ {} , {} ], "kind":"items" }}"#,
            expected[0], expected[1]
        );
        let json = Bytes::from(json);
        for at in 0..=json.len() {
            let mut splitter = JsonItems::default();
            let mut items = Vec::new();
            splitter.feed(json.slice(..at), &mut items).unwrap();
            splitter.feed(json.slice(at..), &mut items).unwrap();
            assert_eq!(items, expected);
            assert_eq!(
                splitter.into_envelope(),
                br#"{"n":12,"m":{"items":[1]},"items":[],"kind":"items"}"#
            );

            let mut cut_short = JsonItems::default();
            cut_short.feed(json.slice(..at), &mut items).unwrap();
            assert_eq!(
                crate::json::validate(&cut_short.into_envelope()).is_ok(),
                at == json.len()
            );
        }
    }
}
