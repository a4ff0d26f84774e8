//! The proxy's HTTP/1.1 client reads a response alike at any split, and as hyper does where both
//! accept it. It holds a bounded amount of memory, even for a response that has no end.
#![no_main]

#[allow(dead_code)]
#[path = "../../../proxy/src/headers.rs"]
mod headers;
mod rival;
mod script;
mod upstream;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use http::{HeaderMap, StatusCode};
use peak_alloc::PeakAlloc;

use crate::script::Script;
use crate::upstream::Status;

#[global_allocator]
static MEMORY: PeakAlloc = PeakAlloc;

/// The client's limit on a head is 400 KiB, and its buffer for one grows by doubling.
const MAX_HELD_BYTES: usize = 1 << 20;
/// Enough that a client which kept all that it read would pass the bound.
const ENDLESS_BYTES: usize = 2 * MAX_HELD_BYTES;
/// An endless response takes a thousand times as long, so only one input in this many gets one. A
/// hash picks them: a byte that did would survive mutation, and fill the corpus with slow inputs.
const ENDLESS_ODDS: u64 = 4096;

/// Each input byte from 0x80 on stands for one of these, so that short inputs are whole responses.
const WORDS: [&[u8]; 20] = [
    b"HTTP/1.1 200 OK\r\n",
    b"HTTP/1.0 200 OK\r\n",
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 101 Switching Protocols\r\n",
    b"HTTP/1.1 204 No Content\r\n",
    b"HTTP/1.1 304 Not Modified\r\n",
    b"HTTP/1.1 ",
    b"Transfer-Encoding: chunked\r\n",
    b"Transfer-Encoding: ",
    b"chunked",
    b"Content-Length: 5\r\n",
    b"Content-Length: ",
    b"Connection: close\r\n",
    b"Name: value\r\n",
    b"\r\n",
    b"\r\n\r\n",
    b"5\r\nhello\r\n",
    b"0\r\n\r\n",
    b"ffffffffffffffff",
    b"18446744073709551615",
];

/// What a client made of a response.
#[derive(Debug, PartialEq)]
struct Reading {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((&[first, second], rest)) = data.split_first_chunk() {
        let response = expand(rest);
        let sizes = [1 + usize::from(first), 1 + usize::from(second)];
        check_splits_and_hyper(&response, sizes);
        if BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(data)
            .is_multiple_of(ENDLESS_ODDS)
        {
            check_endless(&response, usize::from(first));
        }
    }
});

fn expand(input: &[u8]) -> Vec<u8> {
    let mut response = Vec::new();
    for &byte in input {
        match byte
            .checked_sub(0x80)
            .and_then(|index| WORDS.get(usize::from(index)))
        {
            Some(word) => response.extend_from_slice(word),
            None => response.push(byte),
        }
    }
    response
}

fn check_splits_and_hyper(response: &[u8], sizes: [usize; 2]) {
    let read = |sizes| {
        let mut body = Vec::new();
        let ending = upstream::read(Script::new(response, sizes), |piece| {
            body.extend_from_slice(piece)
        });
        // How much of a broken body was passed on depends on the split, and the failure must not.
        ending
            .map(|ending| (ending, body))
            .map_err(|error| error.to_string())
    };
    let whole = read([usize::MAX; 2]);
    assert_eq!(whole, read([1; 2]));
    assert_eq!(whole, read(sizes));

    let Ok((ending, body)) = whole else { return };
    // What follows the response must be left for the next one, and must not have changed this one.
    let own_bytes = &response[..ending.consumed];
    let ours = Reading {
        status: ending.status,
        headers: ending.headers,
        body,
    };
    for bytes in [response, own_bytes] {
        if let Some(theirs) = rival::read(Script::new(bytes, sizes)) {
            assert_eq!(ours, theirs);
        }
    }
}

/// Repeats the response's last bytes: within a head, a chunk's line, trailers or a body.
fn check_endless(response: &[u8], tail_length: usize) {
    let tail = &response[response.len().saturating_sub(tail_length)..];
    let repeated = tail.iter().cycle().take(ENDLESS_BYTES);
    let endless: Vec<u8> = response.iter().chain(repeated).copied().collect();
    // The size of a TLS record.
    let script = Script::new(&endless, [16 << 10; 2]);

    MEMORY.reset_peak_usage();
    let before = MEMORY.current_usage();
    _ = upstream::read(script, |_| {});
    let held = MEMORY.peak_usage().saturating_sub(before);
    assert!(held <= MAX_HELD_BYTES, "the client held {held} bytes");
}
