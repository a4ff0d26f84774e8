//! The gateway, end to end. All modules share one control plane and one gateway.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails it")]

mod rules;
mod support;
