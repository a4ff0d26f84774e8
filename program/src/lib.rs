//! What kubeveil's two programs share: configuration files, logs and terminal output, the keeping
//! of keys, archives, admission, and the rules for tenants' pods.
//!
//! It is published because they need it, and any release may change it. Embed `kubeveil-proxy` or
//! `kubeveil-syncer` instead.

#![forbid(unsafe_code)]

pub mod admission;
pub mod archive;
mod config;
mod deletion;
pub mod dns_names;
pub mod guards;
pub mod keys;
mod kubeconfig;
mod logging;
mod modules;
pub mod pod;
mod signals;
mod terminal;

pub use crate::config::{ConfigError, ConfigFile, parse_config, parsed};
pub use crate::deletion::{Deletion, DeletionError, Remaining, confirm_deletion};
pub use crate::kubeconfig::{HostConfigError, config_of, host_config};
pub use crate::logging::{LogQueue, Logging};
pub use crate::modules::{Board, Module, ModuleState, Modules, Monitor, Run, Task};
pub use crate::signals::shutdown_on_signal;
pub use crate::terminal::{parse_duration, print_result, roughly, table};
