//! The syncer, end to end, between real API servers. Where no kubelet runs, the tests write what it
//! would.

#![allow(
    clippy::unwrap_used,
    reason = "a panic is how a test's helper fails it"
)]

mod chart;
mod cleanup;
mod cli;
mod clones;
mod collisions;
mod credentials;
mod custom_resources;
mod data;
mod from_host;
mod guards;
mod kubelet;
mod lifecycle;
mod metrics;
mod modules;
mod neighbours;
mod networking;
mod parity;
mod plugins;
mod pods;
mod proxy;
mod recovery;
mod replicas;
mod retention;
mod scheduling;
mod services;
mod snapshots;
mod start;
mod storage;
mod support;
mod take_over;
mod upgrade;
