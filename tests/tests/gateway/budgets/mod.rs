//! A tenant at the end of its budgets is refused, and its neighbour is served. `load greedy`
//! measures the same.

mod host;
mod log;
mod memory;
