//! The rules table, held against the real API server.

mod encoding;
pub(crate) mod field;
pub(crate) mod openapi;
mod specimens;
mod stored;

/// The minor version that has every field with a rule or a reason. Older servers lack some.
const WRITTEN_FOR: u32 = 34;
