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
use walk::{Pass, Walk};

use crate::mapper::{Direction, Mapper};
use crate::rules::{Matcher, NodeId};
use crate::{Error, Translator};

/// The most that is ever held at once. It is client-go's limit on one watch event.
pub(crate) const MAX_VALUE: usize = 16 << 20;

/// Rewrites one JSON response, chunk by chunk, wherever the chunks happen to be cut.
///
/// It builds no tree. The output is slices of the input, between which are the replaced values.
/// Get one from [`Translator::json_to_virtual`].
#[derive(Debug)]
pub struct JsonPatcher {
    translator: Translator,
    backend: Backend,
    walk: Walk,
}

impl JsonPatcher {
    pub(crate) fn new(translator: Translator, root: NodeId) -> Self {
        Self {
            translator,
            backend: Backend::default(),
            walk: Walk::new(root),
        }
    }

    /// Uses this back end instead of the fastest one, to compare them.
    #[must_use]
    #[doc(hidden)]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Appends all that can be said of the document so far to `output`.
    ///
    /// After an error, discard `output` and the patcher: the rest cannot be rewritten.
    pub fn feed(&mut self, chunk: Bytes, output: &mut Vec<Bytes>) -> Result<(), Error> {
        let mapper = self.translator.mapper(Direction::ToVirtual);
        self.backend.run(Pass::new(
            &mut self.walk,
            self.translator.matcher(),
            mapper,
            &chunk,
            output,
        ))
    }

    /// Checks that the input did not stop in the middle of a document.
    pub fn finish(&self) -> Result<(), Error> {
        self.walk.finish()
    }
}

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
    Backend::default().run(Pass::new(&mut walk, matcher, mapper, json, &mut output))?;
    walk.finish()?;
    Ok(if output.len() == 1 {
        output.swap_remove(0)
    } else {
        output.concat().into()
    })
}
