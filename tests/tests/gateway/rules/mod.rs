//! The rules table, held against the real API server.

mod encoding;
pub(crate) mod field;
pub(crate) mod openapi;
mod specimens;
mod stored;
