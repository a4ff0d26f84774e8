//! The walk within an object. It does not step from member to member, but seeks the next string
//! that could be a rule's key.

use super::{Pass, State};
use crate::Error;
use crate::json::simd::Vector;
use crate::json::skip::{Escapes, Initials, Nesting};
use crate::json::value;
use crate::mapper::Direction;

/// Longer than any key that a rule names, even with every character escaped.
const MAX_KEY: usize = 4096;

impl Pass<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn seek<V: Vector>(
        &mut self,
        vector: V,
        mut nesting: Nesting,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let initials = self
            .walk
            .stack
            .last()
            .map_or(Initials::NONE, |object| object.initials);
        let Some(start) = nesting
            .seek(vector, &self.bytes[at..], initials)
            .map(|found| at + found)
        else {
            return Ok(self.pause(State::Seeking(nesting)));
        };

        if self.bytes[start] != b'"' {
            return Ok(self.leave(start));
        }
        if let Some((position, end)) = self.plain_key(start) {
            return self.member(vector, position, end);
        }

        let mut escapes = Escapes::default();
        let Some(length) = escapes.end_of_string(vector, &self.bytes[start + 1..]) else {
            return Ok(self.hold_key(escapes, start));
        };

        let end = start + 1 + length;
        match self.position_of(&self.bytes[start..end]) {
            Some(position) => self.member(vector, position, end),
            None => Ok(Some(end)),
        }
    }

    /// What follows a string that spells the member at `position`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn member<V: Vector>(
        &mut self,
        vector: V,
        position: usize,
        at: usize,
    ) -> Result<Option<usize>, Error> {
        let Some(space) = self.bytes[at..].iter().position(|byte| *byte > b' ') else {
            return Ok(self.pause(State::BeforeColon(position)));
        };

        let (Some(object), b':') = (self.walk.stack.last_mut(), self.bytes[at + space]) else {
            return Ok(Some(at));
        };
        let (key, node) = &self.matcher[object.node].members[position];
        if self.mapper.direction == Direction::ToHost {
            if object.seen_members & (1 << position) != 0 {
                return Err(Error::DuplicateField(key.to_string()));
            }
            object.seen_members |= 1 << position;
        }
        self.value(vector, *node, at + space + 1)
    }

    /// The rest of a string that a chunk boundary has cut.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn resume_key<V: Vector>(
        &mut self,
        vector: V,
        mut escapes: Escapes,
    ) -> Result<Option<usize>, Error> {
        let Some(end) = escapes.end_of_string(vector, self.bytes) else {
            return Ok(self.hold_key(escapes, 0));
        };

        let mut key = std::mem::take(&mut self.walk.held);
        key.extend_from_slice(&self.bytes[..end.min(MAX_KEY)]);
        let position = if key.len() < MAX_KEY {
            self.position_of(&key)
        } else {
            None
        };

        key.clear();
        self.walk.held = key;
        match position {
            Some(position) => self.member(vector, position, end),
            None => Ok(Some(end)),
        }
    }

    /// The wanted member that the string at `start` spells with no escape, and the string's end.
    /// That is nearly every key, and it is quicker to compare than to look for the end first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn plain_key(&self, start: usize) -> Option<(usize, usize)> {
        let members = &self.matcher[self.walk.stack.last()?.node].members;
        let text = &self.bytes[start + 1..];
        let is_spelled = |key: &[u8]| text.get(key.len()) == Some(&b'"') && starts_with(text, key);
        let position = members
            .iter()
            .position(|(key, _)| is_spelled(key.as_bytes()))?;
        Some((position, start + members[position].0.len() + 2))
    }

    /// Which of the current object's wanted members a string spells. It is given with its quotes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn position_of(&self, quoted: &[u8]) -> Option<usize> {
        let node = &self.matcher[self.walk.stack.last()?.node];
        let key = &quoted[1..quoted.len() - 1];
        // The API server unescapes keys, so `\u006eamespace` counts.
        let found = match node.member(key) {
            None if key.contains(&b'\\') => node.member(value::text(quoted).ok()?.as_bytes()),
            found => found,
        };
        found.map(|(position, _)| position)
    }

    fn hold_key(&mut self, escapes: Escapes, start: usize) -> Option<usize> {
        let room = MAX_KEY.saturating_sub(self.walk.held.len());
        let rest = &self.bytes[start..];
        self.walk
            .held
            .extend_from_slice(&rest[..rest.len().min(room)]);
        self.pause(State::Key(escapes))
    }
}

/// For a key of the usual length this compares two words, where `memcmp` would be a call.
#[inline(always)]
fn starts_with(text: &[u8], key: &[u8]) -> bool {
    let text = &text[..key.len()];
    match key.len() {
        4..8 => {
            text.first_chunk::<4>() == key.first_chunk()
                && text.last_chunk::<4>() == key.last_chunk()
        }
        8..=16 => {
            text.first_chunk::<8>() == key.first_chunk()
                && text.last_chunk::<8>() == key.last_chunk()
        }
        _ => text == key,
    }
}
