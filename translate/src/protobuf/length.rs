//! Reads the length that a protobuf body announces in its envelope.

use std::ops::Range;

use super::{MAGIC, wire};

/// The length of a protobuf body, to within a few bytes, read from its start. `None` if `start` is
/// too short to say, or is no such body.
///
/// A protobuf list must be held whole to be rewritten. This tells what that would take.
pub fn protobuf_length(start: &[u8]) -> Option<usize> {
    object_in(start).map(|(_, object)| object.end)
}

/// Where the object's length stands in the envelope that `start` begins, and where the object will.
pub(super) fn object_in(start: &[u8]) -> Option<(Range<usize>, Range<usize>)> {
    // Field 2 of the envelope, which holds the object, with the wire type "length-delimited".
    const RAW_TAG: u8 = 2 << 3 | 2;
    if !start.starts_with(MAGIC) {
        return None;
    }
    let type_meta = wire::fields(start, MAGIC.len()..start.len()).next()?.ok()?;
    let length = start[type_meta.whole.end..].strip_prefix(&[RAW_TAG])?;

    // The length is a varint, which ends with its first byte below 0x80.
    let digits = &length[..=length.iter().take(5).position(|byte| *byte < 0x80)?];
    let raw = digits
        .iter()
        .rev()
        .fold(0u64, |sum, digit| sum << 7 | u64::from(digit & 0x7f));
    let length_start = type_meta.whole.end + 1;
    let object_start = length_start + digits.len();
    let object_end = usize::try_from(raw).ok()?.checked_add(object_start)?;
    Some((length_start..object_start, object_start..object_end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_is_known_once_its_bytes_have_come() {
        let mut body = MAGIC.to_vec();
        wire::put_field(&mut body, 1, b"type");
        wire::put_field(&mut body, 2, &[0; 70_000]);
        assert_eq!(protobuf_length(&body[..13]), None);
        assert_eq!(protobuf_length(&body[..14]), Some(body.len()));
    }
}
