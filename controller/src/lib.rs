//! The parts of a controller that copies objects it does not fully know.
//!
//! Objects are plain JSON, so fields of newer Kubernetes versions survive. An [`Api`] makes the calls, a
//! [`Cache`] follows a collection and keeps each object as compact text, and a [`Queue`] runs one reconciler.

#![forbid(unsafe_code)]

mod api;
mod cache;
mod client;
mod deletion;
mod election;
mod error;
mod json;
mod modules;
mod program;
mod queue;
mod reload;
mod resource;

pub use crate::{
    api::{Api, Interceptor, Verb},
    cache::{Cache, Caches, Change, Link, Scope},
    client::reloading_client,
    error::Error,
    json::Json,
    queue::{Next, Queue, Workers},
    resource::{Key, Resource},
};
#[allow(unused_imports, unreachable_pub)]
pub use crate::{deletion::*, election::*, modules::*, program::*, reload::*};
