//! The gateway, end to end. All modules share one control plane and one gateway.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails it")]

mod custom_resources;
mod discovery;
mod encodings;
mod identity;
mod informers;
mod isolation;
mod lists;
mod metrics;
mod model;
mod parity;
mod rules;
mod support;
mod watches;
