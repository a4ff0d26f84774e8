//! Applies a rule to the JSON value that it matched.

use std::borrow::Cow;

use bytes::Bytes;

use super::splice::Edit;
use crate::mapper::{Context, Direction, Mapper, NameType, Record};
use crate::rules::{Action, Matcher, NodeId};
use crate::tree::Tree;
use crate::{Error, WrittenRules};

/// What the rule at `node` does to `json`, which is one whole value.
pub(super) fn rewrite(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    node: NodeId,
    json: &[u8],
) -> Result<Edit, Error> {
    match matcher[node].action {
        None => Ok(Edit::Keep),
        Some((Action::Name(name_type), _)) => name(mapper, name_type, json),
        Some((Action::Whole(record), _)) if record.is_plainly_unmapped(json) => Ok(Edit::Keep),
        Some((Action::Whole(Record::NamespacedName), others)) => {
            renamed_metadata(matcher, mapper, others, json)
        }
        Some((Action::Whole(Record::WrittenRules), each)) => {
            role_rules(matcher, mapper, each, json)
        }
        Some((Action::Whole(record), _)) => whole(mapper, record, json),
        Some((Action::LastApplied, object)) => {
            match last_applied(matcher, mapper, object, &text(json)?)? {
                Some(new) => quoted(&new),
                None => Ok(Edit::Keep),
            }
        }
    }
}

#[inline]
fn name(mapper: Mapper<'_>, name_type: NameType, json: &[u8]) -> Result<Edit, Error> {
    let old = text(json)?;
    let new = mapper.string(name_type, &old)?;
    match old.strip_suffix(&*new) {
        Some("") => Ok(Edit::Keep),
        // A borrowed text has no escapes, so its prefix is just as long in the input.
        Some(prefix) if matches!(old, Cow::Borrowed(_)) => Ok(Edit::DropPrefix(prefix.len())),
        _ => quoted(&new),
    }
}

fn whole(mapper: Mapper<'_>, record: Record, json: &[u8]) -> Result<Edit, Error> {
    let old = Tree::from_json(json)?;
    let mut new = old.clone();
    mapper.record(record, &mut new)?;
    if new == old {
        Ok(Edit::Keep)
    } else {
        new.to_json().map(Edit::Replace)
    }
}

/// Applies the rules at `others` to an object's metadata, and then maps its namespace and name.
#[cold]
fn renamed_metadata(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    others: NodeId,
    json: &[u8],
) -> Result<Edit, Error> {
    let patched = super::patch_whole(matcher, mapper, others, &Bytes::copy_from_slice(json))?;
    match whole(mapper, Record::NamespacedName, &patched)? {
        Edit::Keep if patched != json => Ok(Edit::Replace(patched.into())),
        edit => Ok(edit),
    }
}

/// A Role's rules as they were written, or else as the rules at `each` map them.
#[cold]
fn role_rules(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    each: NodeId,
    json: &[u8],
) -> Result<Edit, Error> {
    if mapper.direction == Direction::ToVirtual
        && WrittenRules::may_be_in(json)
        && let Tree::Array(stored) = Tree::from_json(json)?
        && let Some(written) = stored.last().and_then(WrittenRules::held_by)
    {
        return Tree::Array(written).to_json().map(Edit::Replace);
    }
    let patched = super::patch_whole(matcher, mapper, each, &Bytes::copy_from_slice(json))?;
    Ok(Edit::Replace(patched.into()))
}

/// Maps the copy of an object that `kubectl apply` keeps in an annotation. `None` if nothing
/// changes.
/// Server-side apply makes that copy anew from the object that the host received, so the stored
/// copy must hold host names too.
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
