//! The rules table, held against the real API server.

mod encoding;
mod field;
mod openapi;
mod specimens;
