//! JSON Patch (RFC 6902), where each operation's path says what its value is.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};

use crate::Error;
use crate::mapper::{Context, Mapper, Part};
use crate::rules::{Matcher, NodeId, Place};

type Operation = BTreeMap<String, Box<RawValue>>;

/// The operations are written anew, so that the API server reads exactly what was checked here.
pub(crate) fn rewrite(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    root: NodeId,
    patch: &[u8],
) -> Result<Bytes, Error> {
    let mut operations: Vec<Operation> = serde_json::from_slice(patch).map_err(Error::json)?;
    for operation in &mut operations {
        let path = text_member(operation, "path")?;
        let place = locate(matcher, root, &path)?;
        if matches!(&*text_member(operation, "op")?, "copy" | "move") {
            // A value that is moved is not mapped, so both places must map it alike.
            let from = text_member(operation, "from")?;
            if locate(matcher, root, &from)? != place {
                return Err(Error::Patch(format!(
                    "{from:?} and {path:?} hold different sorts of names; use `add`"
                )));
            }
        } else if let Some(value) = operation.get_mut("value") {
            rewrite_value(matcher, mapper, &place, value)?;
        }
        if place == Place::Within(Part::QuotaKey) {
            for member in ["path", "from"] {
                rewrite_quota_key(mapper, operation, member)?;
            }
        }
    }

    serde_json::to_vec(&operations)
        .map(Bytes::from)
        .map_err(Error::json)
}

fn rewrite_value(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    place: &Place,
    value: &mut Box<RawValue>,
) -> Result<(), Error> {
    match *place {
        Place::Node(node) => {
            let mapper = mapper.within(Context::Operation);
            let json = Bytes::copy_from_slice(value.get().as_bytes());
            let mapped = super::patch_whole(matcher, mapper, node, &json)?;
            *value = serde_json::from_slice(&mapped).map_err(Error::json)?;
        }
        Place::Within(Part::Name(name_type)) if value.get().starts_with('"') => {
            let name = super::value::text(value.get().as_bytes())?;
            *value = to_raw_value(&mapper.string(name_type, &name)?).map_err(Error::json)?;
        }
        Place::Within(Part::Name(name_type)) if value.get().starts_with('[') => {
            let names: Vec<String> = serde_json::from_str(value.get()).map_err(Error::json)?;
            let mapped = names.iter().map(|name| mapper.string(name_type, name));
            *value = to_raw_value(&mapped.collect::<Result<Vec<_>, _>>()?).map_err(Error::json)?;
        }
        Place::Within(_) => {}
    }
    Ok(())
}

/// Maps the last token of the pointer in `member`, if the operation has that member.
fn rewrite_quota_key(
    mapper: Mapper<'_>,
    operation: &mut Operation,
    member: &str,
) -> Result<(), Error> {
    if let Ok(pointer) = text_member(operation, member)
        && let Some((parent, token)) = pointer.rsplit_once('/')
    {
        let token = mapper
            .quota_key(&token.replace("~1", "/"))
            .replace('/', "~1");
        let pointer = to_raw_value(&format!("{parent}/{token}")).map_err(Error::json)?;
        operation.insert(member.to_owned(), pointer);
    }
    Ok(())
}

/// What the rules say of the place that a JSON Pointer names.
fn locate(matcher: &Matcher, root: NodeId, pointer: &str) -> Result<Place, Error> {
    let mut tokens = pointer.split('/');
    // The API server would ignore whatever comes before the first slash.
    if tokens.next() != Some("") {
        return Err(Error::Patch(format!(
            "the path {pointer:?} must start with a slash"
        )));
    }

    let keys: Vec<_> = tokens
        .map(|token| token.replace("~1", "/").replace("~0", "~"))
        .collect();
    match matcher.locate(root, &keys) {
        Place::Within(Part::Dependent) => Err(Error::Patch(format!(
            "what {pointer:?} means depends on the fields beside it; replace the whole element"
        ))),
        place => Ok(place),
    }
}

fn text_member(operation: &Operation, key: &str) -> Result<String, Error> {
    let text = operation
        .get(key)
        .and_then(|value| serde_json::from_str(value.get()).ok());
    text.ok_or_else(|| Error::Patch(format!("an operation lacks the string {key:?}")))
}
