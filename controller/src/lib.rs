//! The parts of a controller that copies objects it does not fully know.
//!
//! Objects are plain JSON, so fields of newer Kubernetes versions survive. An [`Api`] makes the
//! calls, a [`Cache`] follows a collection and keeps each object as compact text, and a [`Queue`]
//! runs one reconciler.
//!
//! This crate is what kubeveil's two programs share. It is published because they need it, and any
//! release may change it: embed `kubeveil-proxy` or `kubeveil-syncer` instead.

#![forbid(unsafe_code)]

mod api;
mod cache;
mod client;
mod deletion;
mod depth;
mod election;
mod error;
pub mod guards;
mod json;
mod modules;
pub mod pod;
mod program;
mod queue;
mod reload;
mod resource;

pub use crate::{
    api::{Api, Interceptor, Verb},
    cache::{Cache, Caches, Change, Link, Scope},
    client::reloading_client,
    deletion::{Deletion, DeletionError, Remaining, confirm_deletion},
    election::{Election, service_names, while_leading},
    error::Error,
    json::Json,
    modules::{Board, Module, ModuleState, Modules, Monitor, Run, Task},
    program::{
        HostConfigError, LogQueue, Logging, config_of, host_config, parse_duration, print_result,
        roughly, shutdown_on_signal, table,
    },
    queue::{Next, Queue, Workers},
    reload::{ConfigError, ConfigFile, parse_config, parsed},
    resource::{Key, Resource},
};
