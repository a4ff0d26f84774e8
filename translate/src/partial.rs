//! Merge patches that change one half of a reference.

use bytes::Bytes;

use crate::Error;
use crate::rules::{Action, Matcher, NodeId};
use crate::tree::Tree;

/// The two members of a reference that can only be mapped together.
const HALVES: [&str; 2] = ["kind", "name"];

/// Fills in, from `stored`, the half of each reference that `patch` leaves out.
pub(crate) fn complete(
    matcher: &Matcher,
    root: NodeId,
    patch: &[u8],
    stored: &[u8],
) -> Result<Bytes, Error> {
    let mut patch = Tree::from_json(patch)?;
    complete_below(matcher, root, &mut patch, Some(&Tree::from_json(stored)?));
    Ok(patch.to_json()?.into())
}

/// A merge patch replaces an array whole, so only objects are entered.
fn complete_below(matcher: &Matcher, node: NodeId, patch: &mut Tree, stored: Option<&Tree>) {
    if matches!(matcher[node].action, Some((Action::Whole(record), _)) if record.is_reference()) {
        return complete_reference(patch, stored);
    }
    let Tree::Object(members) = patch else { return };
    for (key, value) in members {
        if let Some((_, child)) = matcher[node].member(key.as_bytes()) {
            let stored = stored.and_then(|stored| stored.get(key));
            complete_below(matcher, child, value, stored);
        }
    }
}

fn complete_reference(patch: &mut Tree, stored: Option<&Tree>) {
    if HALVES.iter().all(|key| patch.get(key).is_none()) {
        return;
    }
    for key in HALVES.into_iter().chain(["apiVersion"]) {
        // Null removes a member, which changes nothing where there is none.
        let unchanged = stored
            .and_then(|stored| stored.get(key))
            .cloned()
            .unwrap_or(Tree::Null);
        if patch.get(key).is_none() && (HALVES.contains(&key) || unchanged != Tree::Null) {
            patch.set(key, unchanged);
        }
    }
}
