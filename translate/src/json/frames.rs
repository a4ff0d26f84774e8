//! Cuts a watch's stream into its events.

use bytes::{Buf, Bytes};

use super::MAX_VALUE;
use super::simd::Backend;
use super::skip::{Skip, find_end};
use crate::Error;

/// Cuts a stream of JSON objects, such as a watch's events, into whole objects.
#[derive(Debug, Default)]
pub struct JsonFrames {
    backend: Backend,
    /// How far the search for the end of an object got in the last chunk.
    unfinished: Option<Skip>,
    /// The start of an object that a chunk boundary has cut.
    held: Vec<u8>,
}

impl JsonFrames {
    /// Appends each object that ends in this chunk to `objects`.
    pub fn feed(&mut self, mut chunk: Bytes, objects: &mut Vec<Bytes>) -> Result<(), Error> {
        loop {
            let (mut skip, read) = match self.unfinished.take() {
                Some(skip) => (skip, 0),
                None => {
                    chunk.advance(chunk.len() - chunk.trim_ascii_start().len());
                    match chunk.first() {
                        None => return Ok(()),
                        Some(b'{') => (Skip::after(b'{'), 1),
                        Some(_) => return Err(Error::json("expected an object")),
                    }
                }
            };
            let end = find_end(self.backend, &mut skip, &chunk, read);
            if self.held.len() + end.unwrap_or(chunk.len()) > MAX_VALUE {
                return Err(Error::TooLarge(MAX_VALUE));
            }
            let Some(end) = end else {
                self.held.extend_from_slice(&chunk);
                self.unfinished = Some(skip);
                return Ok(());
            };
            let last_part = chunk.split_to(end);
            if self.held.is_empty() {
                objects.push(last_part);
            } else {
                self.held.extend_from_slice(&last_part);
                objects.push(std::mem::take(&mut self.held).into());
            }
        }
    }

    /// Checks that the stream did not stop in the middle of an object.
    pub fn finish(&self) -> Result<(), Error> {
        match self.unfinished {
            Some(_) => Err(Error::json("the last event stops short")),
            None => Ok(()),
        }
    }
}
