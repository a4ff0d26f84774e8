//! The streaming patcher for one JSON response.

use bytes::Bytes;

use super::Translator;
use crate::Error;
use crate::json::{Backend, Walk};
use crate::mapper::Direction;
use crate::rules::NodeId;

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
    pub(super) fn new(translator: Translator, root: NodeId) -> Self {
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
        let matcher = self.translator.matcher();
        self.walk
            .feed(self.backend, matcher, mapper, &chunk, output)
    }

    /// Whether the input so far ends outside a document: between two events of a watch, say.
    pub fn is_between_documents(&self) -> bool {
        self.walk.is_between_documents()
    }

    /// Checks that the input did not stop in the middle of a document.
    pub fn finish(&self) -> Result<(), Error> {
        self.walk.finish()
    }
}
