//! Applies a rule to the JSON value that it matched.

use std::borrow::Cow;

use bytes::Bytes;

use super::splice::Edit;
use crate::Error;
use crate::mapper::{Context, Mapper};
use crate::rules::{Action, Matcher, NodeId};
use crate::tree::Tree;

pub(super) fn rewrite(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    node: NodeId,
    json: &[u8],
) -> Result<Edit, Error> {
    match matcher[node].action {
        None => Ok(Edit::Keep),
        Some((Action::Name(sort), _)) => {
            let old = text(json)?;
            let new = mapper.string(sort, &old)?;
            match old.strip_suffix(&*new) {
                Some("") => Ok(Edit::Keep),
                Some(prefix) if matches!(old, Cow::Borrowed(_)) => {
                    Ok(Edit::DropPrefix(prefix.len()))
                }
                _ => quoted(&new),
            }
        }
        Some((Action::Whole(record), _)) if record.is_plainly_unmapped(json) => Ok(Edit::Keep),
        Some((Action::Whole(record), _)) => {
            let old = Tree::from_json(json)?;
            let mut new = old.clone();
            mapper.record(record, &mut new)?;
            Ok(if new == old {
                Edit::Keep
            } else {
                Edit::Replace(new.to_json()?)
            })
        }
        Some((Action::LastApplied, object)) => last_applied(matcher, mapper, object, &text(json)?)?
            .map_or(Ok(Edit::Keep), |new| quoted(&new)),
    }
}

/// Maps the copy of an object that `kubectl apply` keeps in an annotation. `None` if nothing
/// changes.
///
/// Server-side apply makes that copy anew from what the host got, so it must hold host names there.
pub(crate) fn last_applied(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    object: NodeId,
    annotation: &str,
) -> Result<Option<String>, Error> {
    if mapper.context == Context::Annotation || super::validate(annotation.as_bytes()).is_err() {
        return Ok(None);
    }
    let json = Bytes::copy_from_slice(annotation.as_bytes());
    match super::patch_whole(matcher, mapper.within(Context::Annotation), object, &json) {
        Ok(new) if new == json => Ok(None),
        Ok(new) => String::from_utf8(new.into()).map(Some).map_err(Error::json),
        Err(outside @ Error::Outside(_)) => Err(outside),
        // Nothing acts on this annotation, and what cannot be read as an object is the user's data.
        Err(_) => Ok(None),
    }
}

/// The text of a string, which is given with its quotes.
pub(super) fn text(quoted: &[u8]) -> Result<Cow<'_, str>, Error> {
    let inner = &quoted[1..quoted.len() - 1];
    if memchr::memchr(b'\\', inner).is_some() {
        return serde_json::from_slice::<String>(quoted)
            .map(Cow::Owned)
            .map_err(Error::json);
    }
    str::from_utf8(inner)
        .map(Cow::Borrowed)
        .map_err(Error::json)
}

fn quoted(text: &str) -> Result<Edit, Error> {
    serde_json::to_vec(text)
        .map(Edit::Replace)
        .map_err(Error::json)
}
