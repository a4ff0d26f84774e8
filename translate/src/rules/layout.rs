//! Where the objects are in a response.

use crate::{ApiRequest, Verb};

/// How the objects are arranged in a response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// One object.
    Object,
    /// One object, or a Table of it: the server picks.
    ObjectOrTable,
    /// A list of objects, or a Table of them.
    List,
    /// A stream of events that each hold an object.
    Watch,
    /// A stream of events that each hold an object or a Table of it.
    TableWatch,
    /// A `Status`.
    Status,
}

impl Layout {
    /// The layout of a successful response.
    pub fn of(request: &ApiRequest, accepts_table: bool) -> Self {
        match (request.verb, accepts_table) {
            (Verb::List | Verb::DeleteCollection, _) => Self::List,
            (Verb::Watch, false) => Self::Watch,
            (Verb::Watch, true) => Self::TableWatch,
            (_, false) => Self::Object,
            (_, true) => Self::ObjectOrTable,
        }
    }
}
