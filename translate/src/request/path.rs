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

/// Also says whether the path is of the older `watch/` form.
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
    let (Some(group), Some(version), Some(mut plural)) =
        (group, segments.next()?, segments.next()?)
    else {
        return Ok((Target::Other(normalized(path)?), false));
    };
    let is_watch = plural == "watch";
    if is_watch {
        // The rebuilt URL has no `watch/`, so a second one would become the prefix there.
        let resource = segments.next()?.filter(|next| next != "watch");
        plural = resource.ok_or(Error::Path("`watch` must be followed by a resource"))?;
    }
    if plural == "proxy" {
        return Err(Error::Path("`proxy` is a subresource, not a prefix"));
    }

    let mut namespace = None;
    let mut name = segments.next()?;
    let mut subresource = segments.next()?;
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
    let resource = Resource {
        group: group.into_owned(),
        version: version.into_owned(),
        namespace: namespace.map(Cow::into_owned),
        plural: plural.into_owned(),
        name: name.map(Cow::into_owned),
        subresource: subresource.map(Cow::into_owned),
        tail: tail.to_owned(),
    };
    Ok((Target::Resource(resource), is_watch))
}

pub(super) fn write(resource: &Resource, url: &mut String) {
    let prefix = if resource.group.is_empty() {
        ["api", ""]
    } else {
        ["apis", &resource.group]
    };
    let namespace = resource
        .namespace
        .iter()
        .flat_map(|namespace| ["namespaces", namespace]);
    let before_name = prefix
        .into_iter()
        .filter(|part| !part.is_empty())
        .chain([&*resource.version])
        .chain(namespace);
    for segment in before_name
        .chain([&*resource.plural])
        .chain(resource.name.as_deref())
        .chain(resource.subresource.as_deref())
    {
        push_segment(url, segment);
    }
    url.push_str(&resource.tail);
}

fn push_segment(url: &mut String, segment: &str) {
    url.push('/');
    url.extend(utf8_percent_encode(segment, ENCODED_IN_SEGMENT));
}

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
        let (encoded, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        self.0 = after;
        let segment = percent_decode_str(encoded)
            .decode_utf8()
            .map_err(|_| Error::Path("it is not UTF-8"))?;
        check_segment(&segment).map(|()| Some(segment))
    }
}

pub(super) fn check_segment(segment: &str) -> Result<(), Error> {
    match segment {
        "" => Err(Error::Path("it has an empty segment")),
        "." | ".." => Err(Error::Path("it has a `.` or `..` segment")),
        text if text.contains('/') => Err(Error::Path("it has an encoded slash")),
        text if text.contains(char::is_control) => Err(Error::Path("it has a control character")),
        _ => Ok(()),
    }
}
