//! What comes before the body of a request or a response.

use std::io;
use std::mem::MaybeUninit;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use httparse::ParserConfig;

use super::framing::Framing;
use super::malformed;
use crate::upstream::Outgoing;
use crate::{Status, headers};

const END: &[u8] = b"\r\n\r\n";
const MAX_HEADERS: usize = 128;

/// The request line and the headers of `outgoing`.
pub(in crate::upstream) fn request(
    outgoing: &Outgoing<'_>,
    host: &HeaderValue,
    path_prefix: &str,
) -> Result<Vec<u8>, Status> {
    let Outgoing {
        method,
        url,
        headers,
        body,
        ..
    } = outgoing;

    // With no early exit, this takes a vector of bytes at a step.
    let needs_escape = url.bytes().fold(false, |found, byte| {
        found | !byte.is_ascii_graphic() | (byte == b'#')
    });
    // Names and values of headers are checked by their types, but a router can set any path.
    if !url.starts_with('/') || needs_escape {
        return Err(Status::bad_request(
            "invalid URL: it has a character that must be escaped",
        ));
    }

    let mut head = Vec::with_capacity(super::USUAL_HEAD_BYTES);
    for part in [method.as_str(), " ", path_prefix, url, " HTTP/1.1\r\n"] {
        head.extend_from_slice(part.as_bytes());
    }

    let length = (method != Method::GET || !body.is_empty()).then(|| HeaderValue::from(body.len()));
    let mut write = |name: &HeaderName, value: &HeaderValue| {
        for part in [name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"] {
            head.extend_from_slice(part);
        }
    };

    write(&HOST, host);
    if let Some(length) = &length {
        write(&CONTENT_LENGTH, length);
    }

    // Only this function says where a request goes, and where it ends.
    headers.for_each(|name, value| {
        if name != HOST && name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            write(name, value);
        }
    });
    head.extend_from_slice(b"\r\n");
    Ok(head)
}

/// The length of the head that `bytes` start with. It is known to be longer than `searched`.
pub(super) fn length(bytes: &[u8], searched: usize) -> Option<usize> {
    let mut line_ends = memchr::memchr_iter(b'\n', &bytes[searched..]).map(|at| searched + at + 1);
    line_ends.find(|end| bytes[..*end].ends_with(END))
}

pub(super) struct Response {
    pub(super) parts: Parts,
    pub(super) framing: Framing,
    pub(super) keeps_alive: bool,
}

impl Response {
    /// The request must not have been a `HEAD`, whose answer announces a body that never comes.
    pub(super) fn parse(head: &Bytes) -> io::Result<Self> {
        let mut fields = [MaybeUninit::uninit(); MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let outcome = ParserConfig::default().parse_response_with_uninit_headers(
            &mut parsed,
            head,
            &mut fields,
        );
        if outcome.map_err(malformed)? != httparse::Status::Complete(head.len()) {
            return Err(malformed("a line of its headers does not end with CRLF"));
        }

        let (mut parts, ()) = http::Response::new(()).into_parts();
        parts.status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(malformed)?;
        parts.headers.reserve(parsed.headers.len() + 2);
        for field in parsed.headers {
            let name = header_name(field.name)?;
            let value =
                HeaderValue::from_maybe_shared(head.slice_ref(field.value)).map_err(malformed)?;
            parts.headers.append(name, value);
        }

        let framing = match parts.status.as_u16() {
            ..200 | 204 | 304 => Framing::of_length(0),
            _ => take_framing(&mut parts.headers)?,
        };

        let keeps_alive = parsed.version == Some(1)
            && !framing.needs_close()
            && parts.status != StatusCode::SWITCHING_PROTOCOLS
            && !headers::tokens(&parts.headers, CONNECTION)
                .any(|token| token.eq_ignore_ascii_case("close"));
        Ok(Self {
            parts,
            framing,
            keeps_alive,
        })
    }

    /// Whether the real response is still to come.
    pub(super) fn is_interim(&self) -> bool {
        self.parts.status.is_informational() && self.parts.status != StatusCode::SWITCHING_PROTOCOLS
    }
}

/// The API server's own headers are in every response, and need no allocation for their names.
fn header_name(text: &str) -> io::Result<HeaderName> {
    const USUAL: [HeaderName; 3] = [
        HeaderName::from_static("audit-id"),
        HeaderName::from_static("x-kubernetes-pf-flowschema-uid"),
        HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid"),
    ];
    match USUAL
        .into_iter()
        .find(|usual| usual.as_str().eq_ignore_ascii_case(text))
    {
        Some(usual) => Ok(usual),
        None => HeaderName::from_bytes(text.as_bytes()).map_err(malformed),
    }
}

/// Refuses whatever could be read in two ways, since the next caller's response follows this one.
fn take_framing(headers: &mut HeaderMap) -> io::Result<Framing> {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    let mut lengths = headers.get_all(CONTENT_LENGTH).iter();
    let coding = codings.next();
    let length = lengths.next();
    let repeated = codings.next().or(lengths.next());
    let framing = match (coding, length, repeated) {
        (None, None, _) => Some(Framing::until_close()),
        (Some(coding), None, None) => coding
            .as_bytes()
            .eq_ignore_ascii_case(b"chunked")
            .then(Framing::chunked),
        (None, Some(length), None) => content_length(length).map(Framing::of_length),
        _ => None,
    };
    headers.remove(TRANSFER_ENCODING);
    framing.ok_or_else(|| malformed("its headers do not say clearly where its body ends"))
}

#[inline]
fn content_length(value: &HeaderValue) -> Option<u64> {
    let digits = value.to_str().ok()?;
    // Rust's parser takes a sign, and HTTP does not.
    if digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}
