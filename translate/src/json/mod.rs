//! Rewriting JSON while it streams past.

mod frames;
mod items;
pub(crate) mod operations;
mod simd;
mod skip;
mod splice;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use bytes::Bytes;
pub use frames::JsonFrames;
pub use items::JsonItems;
pub use simd::Backend;
pub(crate) use value::last_applied;
pub(crate) use walk::Walk;

use crate::Error;
use crate::mapper::Mapper;
use crate::rules::{Matcher, NodeId};

/// The most that is ever held at once. It is client-go's limit on one watch event.
pub(crate) const MAX_VALUE: usize = 16 << 20;

/// Checks that `json` is one value and nothing more.
pub(crate) fn validate(json: &[u8]) -> Result<(), Error> {
    serde_json::from_slice::<serde::de::IgnoredAny>(json)
        .map(drop)
        .map_err(Error::json)
}

/// Rewrites a value of any type that is in memory whole, and valid.
pub(crate) fn patch_whole(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    root: NodeId,
    json: &Bytes,
) -> Result<Bytes, Error> {
    let mut walk = Walk::new(root);
    walk.only_objects_at_root = false;
    let mut output = Vec::new();
    walk.feed(Backend::default(), matcher, mapper, json, &mut output)?;
    walk.finish()?;

    // A value in which nothing changed is one slice of the input, and needs no copy.
    Ok(if output.len() == 1 {
        output.swap_remove(0)
    } else {
        output.concat().into()
    })
}
