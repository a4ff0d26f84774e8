//! Plugins for kubeveil's syncer. A plugin runs beside the syncer, and has hooks, a controller, or
//! both.
//!
//! ```no_run
//! use kubeveil_plugin::{Hook, HookType, Plugin};
//!
//! # async fn run() -> Result<(), kubeveil_plugin::Error> {
//! let types = [HookType::CreatePhysical, HookType::UpdatePhysical];
//! let hook = Hook::new("v1", "Pod", types, async |_, mut pod| {
//!     pod["metadata"]["labels"]["example.com/billed-to"] = "team-a".into();
//!     Ok(pod)
//! });
//! Plugin::from_env()?.hook(hook).run().await
//! # }
//! ```

#![forbid(unsafe_code)]

mod context;
mod error;
mod hook;
mod hook_type;
mod plugin;
#[doc(hidden)]
pub mod protocol;
mod server;
mod syncer;

pub use crate::{
    context::Context,
    error::{BoxError, Error},
    hook::Hook,
    hook_type::HookType,
    plugin::Plugin,
};
