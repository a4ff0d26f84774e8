//! A virtual Kubernetes cluster: an API server of the tenant's own, whose pods run in one namespace of a host.
//!
//! ```no_run
//! use clap::Parser;
//! use kubeveil_syncer::{Options, Syncer};
//!
//! # async fn run() -> Result<(), kubeveil_syncer::Error> {
//! let options = Options::parse_from(["", "--name=vc1", "--target-namespace=team-a", "--data-dir=data"]);
//! let syncer = Syncer::start(options).await?;
//! println!("export KUBECONFIG={}", syncer.kubeconfig().display());
//! syncer.run(std::future::pending()).await
//! # }
//! ```

#![forbid(unsafe_code)]

mod admission;
mod cli;
mod context;
mod engine;
mod error;
mod kinds;
mod names;
mod options;
mod plugins;
mod proxy;
mod resources;
mod start;
mod switches;

pub use crate::{cli::main, error::Error, names::Names, options::Options, start::Syncer};
