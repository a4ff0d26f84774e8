//! The parts of a Kubernetes controller: a client, a cache, a work queue and an election.
//!
//! An [`Api`] makes the calls. A [`Store`] follows a collection and keeps what you pick of each
//! object, and a [`Cache`] is a store of whole objects as compressed text. A [`Queue`] runs one
//! reconciler. Objects are plain JSON, so fields of newer Kubernetes versions survive.
//!
//! It is published because kubeveil's two programs need it, and any release may change it. Embed
//! `kubeveil-proxy` or `kubeveil-syncer` instead.

#![forbid(unsafe_code)]

mod api;
mod cache;
mod client;
mod depth;
mod election;
mod error;
mod json;
mod queue;
mod resource;
mod store;
mod untyped;

pub use crate::api::{Api, Interceptor, Verb};
pub use crate::cache::{Cache, Caches, Change, Link};
pub use crate::client::reloading_client;
pub use crate::election::{Election, while_leading};
pub use crate::error::{Error, with_causes};
pub use crate::json::Json;
pub use crate::queue::{Next, Queue, Workers};
pub use crate::resource::{Key, Resource, Scope};
pub use crate::store::{Observer, Priority, Store, Update, Watch};
pub use crate::untyped::Untyped;
