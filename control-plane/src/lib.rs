//! Finds, starts and supervises a local Kubernetes control plane: etcd, kube-apiserver and
//! kube-controller-manager as plain child processes on loopback, with no containers and no
//! privileges.
//!
//! ```no_run
//! use kubeveil_control_plane::{ControlPlane, Finder};
//!
//! # async fn run() -> Result<(), kubeveil_control_plane::Error> {
//! let binaries = Finder::new().find().await?;
//! let cluster = ControlPlane::builder(binaries, "data").start().await?;
//! println!("export KUBECONFIG={}", cluster.kubeconfig().display());
//! Err(cluster.failure().await)
//! # }
//! ```
//!
//! The children end when the [`ControlPlane`] is dropped, and when this process ends in any way. It
//! runs no background task, so it may outlive the runtime that started it.
//!
//! This crate is published because kubeveil's two programs need it, and any release may change it.

#![forbid(unsafe_code)]

mod binaries;
mod builder;
mod child;
mod cluster;
mod command;
mod data;
mod error;
mod etcd;
mod flags;
mod kubeconfig;
mod lock;
mod part;
mod pki;
mod port;
mod probe;
mod program;
mod version;

pub use crate::{
    binaries::{Binaries, Finder},
    builder::Builder,
    cluster::ControlPlane,
    error::Error,
    etcd::{EtcdAccess, LoneEtcd},
    kubeconfig::kubeconfig,
    pki::Pki,
    port::Port,
    program::Program,
    version::KubernetesVersion,
};
