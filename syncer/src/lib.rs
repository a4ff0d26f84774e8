//! A virtual Kubernetes cluster: an API server of the tenant's own, whose pods run in one namespace
//! of a host.
//!
//! The program that embeds it may add hooks, and kinds of its own.
//!
//! ```no_run
//! use kubeveil_syncer::{CustomKind, Hook, HookType, Syncer};
//!
//! # async fn run() -> Result<(), kubeveil_syncer::Error> {
//! let types = [HookType::CreatePhysical, HookType::UpdatePhysical];
//! let billing = Hook::new("v1", "Pod", types, async |_, mut pod| {
//!     pod["metadata"]["labels"]["example.com/billed-to"] = "team-a".into();
//!     Ok(pod)
//! });
//! let backups = CustomKind::new("backups.example.com", "v1", |names, mut backup| {
//!     let namespace = backup["metadata"]["namespace"].as_str().ok_or("it has no namespace")?;
//!     let claim = backup["spec"]["claim"].as_str().ok_or("it names no claim")?;
//!     backup["spec"]["claim"] = names.namespaced(namespace, claim).into();
//!     Ok(backup)
//! });
//! let builder = Syncer::builder("vc1", "team-a", "data");
//! let syncer = builder.hook(billing).kind(backups).start().await?;
//! println!("export KUBECONFIG={}", syncer.kubeconfig().display());
//! syncer.run(std::future::pending()).await
//! # }
//! ```

#![forbid(unsafe_code)]

// The floors, from the top. A module imports only from those below it.

mod builder;
mod cli;

mod serve;

mod proxy;
mod syncing;

mod admission;
mod arrival;
mod metrics;
mod plugins;
mod preflight;

mod config;
mod credentials;

mod kinds;

mod engine;

mod context;
mod store;

mod etcd;
mod loopback;
mod options;
mod tasks;

mod error;
mod names;
mod resources;
mod switches;

pub use kubeveil_plugin::{BoxError, Hook, HookType};

use crate::options::Options;
pub use crate::{
    builder::Builder, cli::main, error::Error, kinds::custom::CustomKind, names::Names,
    serve::Syncer,
};
