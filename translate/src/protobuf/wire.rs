//! Protobuf's wire format, read more strictly than the API server reads it.

use std::ops::Range;

use crate::Error;

// The wire types, which are the low three bits of a field's tag.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// Go truncates a larger number, so the API server could take a field that the patcher skipped for
/// one that holds a name.
const MAX_FIELD_NUMBER: u64 = (1 << 29) - 1;
pub(super) const CUT_SHORT: Error = Error::Protobuf("a field runs past the end of its message");

/// One field, as places in the buffer.
pub(super) struct Field {
    pub(super) number: u32,
    pub(super) whole: Range<usize>,
    /// Where the length and the contents are, if the field has them.
    delimited: Option<(Range<usize>, Range<usize>)>,
}

impl Field {
    pub(super) fn length_and_contents(&self) -> Result<(Range<usize>, Range<usize>), Error> {
        self.delimited.clone().ok_or(Error::Protobuf(
            "a field that holds names has the wrong wire type",
        ))
    }

    pub(super) fn contents(&self) -> Result<Range<usize>, Error> {
        Ok(self.length_and_contents()?.1)
    }
}

/// The fields of the message at `message`.
pub(super) fn fields(
    buffer: &[u8],
    message: Range<usize>,
) -> impl Iterator<Item = Result<Field, Error>> {
    let mut reader = Reader {
        buffer: &buffer[..message.end],
        at: message.start,
    };
    // After an error the reader is put past the end, so that the iterator stops.
    std::iter::from_fn(move || {
        (reader.at < reader.buffer.len())
            .then(|| reader.field().inspect_err(|_| reader.at = usize::MAX))
    })
}

/// How long the field is that `start` begins, or `None` until its tag and its length are whole.
pub(super) fn field_length(start: &[u8]) -> Result<Option<usize>, Error> {
    let mut reader = Reader {
        buffer: start,
        at: 0,
    };
    let mut read = || match reader.varint()? & 7 {
        LENGTH_DELIMITED => {
            let contents = usize::try_from(reader.varint()?).unwrap_or(usize::MAX);
            Ok(contents.saturating_add(reader.at))
        }
        _ => {
            reader.at = 0;
            reader.field().map(|field| field.whole.end)
        }
    };
    match read() {
        Err(error) if error == CUT_SHORT => Ok(None),
        length => length.map(Some),
    }
}

/// The first `N` fields by number, each of which may occur once.
pub(super) fn leading_fields<const N: usize>(
    buffer: &[u8],
    message: Range<usize>,
) -> Result<[Option<Field>; N], Error> {
    let mut found = [const { None }; N];
    for field in fields(buffer, message) {
        let field = field?;
        let number = field.number;
        if let Some(slot) = found.get_mut(number as usize - 1)
            && slot.replace(field).is_some()
        {
            return Err(duplicate(number));
        }
    }
    Ok(found)
}

/// A field's text. An absent field is empty.
pub(super) fn text<'a>(buffer: &'a [u8], field: Option<&Field>) -> Result<&'a str, Error> {
    let Some(field) = field else { return Ok("") };
    str::from_utf8(&buffer[field.contents()?]).map_err(|_| Error::Protobuf("a name is not UTF-8"))
}

pub(super) fn duplicate(number: u32) -> Error {
    Error::DuplicateField(format!("protobuf field {number}"))
}

pub(super) fn put_varint(output: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

pub(super) fn put_field(output: &mut Vec<u8>, number: u32, contents: &[u8]) {
    put_varint(output, (number as usize) << 3 | LENGTH_DELIMITED as usize);
    put_varint(output, contents.len());
    output.extend_from_slice(contents);
}

struct Reader<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    #[inline]
    fn field(&mut self) -> Result<Field, Error> {
        let start = self.at;
        let tag = self.varint()?;
        if !(1..=MAX_FIELD_NUMBER).contains(&(tag >> 3)) {
            return Err(Error::Protobuf("a field number is out of range"));
        }

        let mut delimited = None;
        match tag & 7 {
            VARINT => _ = self.varint()?,
            FIXED_64 => _ = self.take(8)?,
            FIXED_32 => _ = self.take(4)?,
            LENGTH_DELIMITED => {
                let length_start = self.at;
                let length = self.varint()?;
                delimited = Some((length_start..self.at, self.take(length)?));
            }
            _ => return Err(Error::Protobuf("groups are not supported")),
        }

        Ok(Field {
            number: (tag >> 3) as u32,
            whole: start..self.at,
            delimited,
        })
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Error> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let Some(&byte) = self.buffer.get(self.at) else {
                return Err(CUT_SHORT);
            };
            self.at += 1;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Protobuf("a varint is too long"))
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<Range<usize>, Error> {
        if length > (self.buffer.len() - self.at) as u64 {
            return Err(CUT_SHORT);
        }
        let start = self.at;
        self.at += length as usize;
        Ok(start..self.at)
    }
}
