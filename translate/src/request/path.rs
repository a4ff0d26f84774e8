//! The API server's path grammar, in both directions.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Resource, Target};
use crate::Error;

const ENCODED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// What a path addresses, and whether it is of the older `watch/` form.
pub(super) fn parse(path: &str) -> Result<(Target, bool), Error> {
    let mut segments = Segments(path);
    if !path.starts_with('/') {
        return Err(Error::Path("it does not start with a slash"));
    }

    let group = match segments.next()?.as_deref() {
        Some("api") => Some(Cow::Borrowed("")),
        Some("apis") => segments.next()?,
        _ => None,
    };

    let (Some(group), Some(version), Some(plural)) = (group, segments.next()?, segments.next()?)
    else {
        return Ok((Target::Other(normalized(path)?), false));
    };

    let is_watch = plural == "watch";
    let plural = if is_watch {
        watched_resource(&mut segments)?
    } else {
        plural
    };

    if plural == "proxy" {
        return Err(Error::Path("`proxy` is a subresource, not a prefix"));
    }

    let resource = resource(group, version, plural, segments)?;
    Ok((Target::Resource(resource), is_watch))
}

fn watched_resource<'a>(segments: &mut Segments<'a>) -> Result<Cow<'a, str>, Error> {
    // The rebuilt URL has no `watch/`, so a second one would become the prefix there.
    let resource = segments.next()?.filter(|next| next != "watch");
    resource.ok_or(Error::Path("`watch` must be followed by a resource"))
}

/// Reads what follows the first resource of a path, which may turn out to be a namespace's.
#[inline(always)]
fn resource<'a>(
    group: Cow<'a, str>,
    version: Cow<'a, str>,
    mut plural: Cow<'a, str>,
    mut segments: Segments<'a>,
) -> Result<Resource, Error> {
    let mut namespace = None;
    let mut name = segments.next()?;
    let mut subresource = segments.next()?;

    // After `namespaces/NAME` comes a resource, but for the two subresources of a Namespace.
    if plural == "namespaces"
        && let Some(inner) = subresource.take_if(|next| !matches!(&**next, "status" | "finalize"))
    {
        namespace = name;
        plural = inner;
        name = segments.next()?;
        subresource = segments.next()?;
    }

    let tail = if subresource.as_deref() == Some("proxy") {
        opaque_tail(segments.0)?
    } else {
        ""
    };

    if tail.is_empty() && segments.next()?.is_some() {
        return Err(Error::Path("it goes on after the subresource"));
    }
    Ok(Resource {
        group: group.into_owned(),
        version: version.into_owned(),
        namespace: namespace.map(Cow::into_owned),
        plural: plural.into_owned(),
        name: name.map(Cow::into_owned),
        subresource: subresource.map(Cow::into_owned),
        tail: tail.to_owned(),
    })
}

/// Appends the path of `resource` to `url`.
pub(super) fn write(resource: &Resource, url: &mut String) {
    if resource.group.is_empty() {
        url.push_str("/api");
    } else {
        url.push_str("/apis");
        push_segment(url, &resource.group);
    }
    push_segment(url, &resource.version);

    if let Some(namespace) = &resource.namespace {
        url.push_str("/namespaces");
        push_segment(url, namespace);
    }

    push_segment(url, &resource.plural);
    if let Some(name) = &resource.name {
        push_segment(url, name);
    }

    if let Some(subresource) = &resource.subresource {
        push_segment(url, subresource);
    }
    url.push_str(&resource.tail);
}

fn push_segment(url: &mut String, segment: &str) {
    url.push('/');
    url.extend(utf8_percent_encode(segment, ENCODED_IN_SEGMENT));
}

/// A path that addresses no resource, with each segment checked and encoded in one way.
fn normalized(path: &str) -> Result<String, Error> {
    let mut segments = Segments(path);
    let mut url = String::new();
    while let Some(segment) = segments.next()? {
        push_segment(&mut url, &segment);
    }
    Ok(if url.is_empty() { "/".to_owned() } else { url })
}

/// What follows `/proxy` belongs to the pod, but must not climb back into the API.
fn opaque_tail(tail: &str) -> Result<&str, Error> {
    let decoded: Cow<'_, [u8]> = percent_decode_str(tail).into();
    if decoded
        .split(|byte| *byte == b'/')
        .any(|segment| matches!(segment, b"." | b".."))
    {
        return Err(Error::Path("it has a `.` or `..` segment"));
    }
    Ok(tail)
}

/// The unread part of a path, from its next slash.
struct Segments<'a>(&'a str);

impl<'a> Segments<'a> {
    /// The server decodes before it splits, so a segment must not decode to anything with
    /// structure.
    fn next(&mut self) -> Result<Option<Cow<'a, str>>, Error> {
        let Some(rest) = self.0.strip_prefix('/').filter(|rest| !rest.is_empty()) else {
            return Ok(None);
        };
        let plain = rest.bytes().take_while(|byte| is_plain(*byte)).count();
        let (segment, after) = rest.split_at(plain);
        if after.is_empty() || after.starts_with('/') {
            self.0 = after;
            return check_not_special(segment).map(|()| Some(segment.into()));
        }

        let (encoded, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        self.0 = after;
        let segment = percent_decode_str(encoded)
            .decode_utf8()
            .map_err(|_| Error::Path("it is not UTF-8"))?;
        check_segment(&segment).map(|()| Some(segment))
    }
}

/// Whether a byte stands for itself in a segment, as nearly all do.
fn is_plain(byte: u8) -> bool {
    const PLAIN: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0u8;
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~' | b':');
            byte += 1;
        }
        table
    };
    PLAIN[usize::from(byte)]
}

pub(super) fn check_segment(segment: &str) -> Result<(), Error> {
    match segment {
        text if text.bytes().all(is_plain) => check_not_special(text),
        text if text.contains('/') => Err(Error::Path("it has an encoded slash")),
        text if text.contains(char::is_control) => Err(Error::Path("it has a control character")),
        _ => Ok(()),
    }
}

fn check_not_special(segment: &str) -> Result<(), Error> {
    match segment {
        "" => Err(Error::Path("it has an empty segment")),
        "." | ".." => Err(Error::Path("it has a `.` or `..` segment")),
        _ => Ok(()),
    }
}
