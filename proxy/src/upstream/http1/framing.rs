//! Finds a response's body among the bytes that follow its head, wherever they are cut.

use std::io;

use super::malformed;

const MAX_LINE_BYTES: usize = 16 << 10;

pub(super) struct Framing {
    next: Next,
    /// The start of a line that the input has cut.
    line: Vec<u8>,
}

/// What the input must hold next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// This many more bytes of the body, never none.
    Rest(u64),
    AllUntilClose,
    ChunkSize,
    /// This many more bytes of a chunk, never none.
    Chunk(u64),
    ChunkEnd,
    Trailer,
    Nothing,
}

impl Framing {
    pub(super) fn of_length(length: u64) -> Self {
        Self::starting_with(if length == 0 {
            Next::Nothing
        } else {
            Next::Rest(length)
        })
    }

    pub(super) fn chunked() -> Self {
        Self::starting_with(Next::ChunkSize)
    }

    pub(super) fn until_close() -> Self {
        Self::starting_with(Next::AllUntilClose)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.next == Next::Nothing
    }

    /// Whether only the connection's end can end the body.
    pub(super) fn needs_close(&self) -> bool {
        self.next == Next::AllUntilClose
    }

    /// Appends what `input` has of the body, and returns how much of it belongs to this response.
    /// An empty input is the connection's end.
    pub(super) fn decode(&mut self, input: &[u8], body: &mut Vec<u8>) -> io::Result<usize> {
        if input.is_empty() {
            if !matches!(self.next, Next::AllUntilClose | Next::Nothing) {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "the response stops short",
                ));
            }
            self.next = Next::Nothing;
        }

        let mut rest = input;
        while !rest.is_empty() && !self.has_ended() {
            self.next = match self.next {
                Next::Rest(length) => {
                    copy(length, &mut rest, body).map_or(Next::Nothing, Next::Rest)
                }
                Next::Chunk(length) => {
                    copy(length, &mut rest, body).map_or(Next::ChunkEnd, Next::Chunk)
                }
                Next::AllUntilClose => {
                    body.extend_from_slice(std::mem::take(&mut rest));
                    Next::AllUntilClose
                }
                _ => self.read_line(&mut rest)?,
            };
        }
        Ok(input.len() - rest.len())
    }

    fn starting_with(next: Next) -> Self {
        Self {
            next,
            line: Vec::new(),
        }
    }

    /// Reads a chunk's size, the CRLF after a chunk, or a trailer. The state stays as it is until
    /// the line is whole.
    fn read_line(&mut self, input: &mut &[u8]) -> io::Result<Next> {
        let end = input.iter().position(|byte| *byte == b'\n');
        let (part, rest) = input.split_at(end.map_or(input.len(), |end| end + 1));
        *input = rest;
        if self.line.len() + part.len() > MAX_LINE_BYTES {
            return Err(malformed("a line between its chunks is longer than 16 KiB"));
        }

        self.line.extend_from_slice(part);
        if end.is_none() {
            return Ok(self.next);
        }

        let next = match (self.next, &self.line[..]) {
            // httparse would take an empty line for the last chunk.
            (Next::ChunkSize, line @ [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((_, 0))) => Some(Next::Trailer),
                    Ok(httparse::Status::Complete((_, size))) => Some(Next::Chunk(size)),
                    _ => None,
                }
            }
            (Next::ChunkEnd, b"\r\n") => Some(Next::ChunkSize),
            (Next::Trailer, b"\r\n") => Some(Next::Nothing),
            (Next::Trailer, [.., b'\r', b'\n']) => Some(Next::Trailer),
            _ => None,
        };
        self.line.clear();
        next.ok_or_else(|| malformed("its chunks are malformed"))
    }
}

/// Moves up to `wanted` bytes, and returns how many more are wanted, if any.
fn copy(wanted: u64, input: &mut &[u8], body: &mut Vec<u8>) -> Option<u64> {
    let (part, rest) = input.split_at(wanted.min(input.len() as u64) as usize);
    *input = rest;
    body.extend_from_slice(part);
    Some(wanted - part.len() as u64).filter(|left| *left > 0)
}
