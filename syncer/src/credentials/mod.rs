//! The virtual cluster's keys, the certificates that it serves, and the commands that hand out and
//! end credentials.

mod admin;
mod commands;
mod endpoint;
mod keeper;
mod keys;

use std::{path::PathBuf, time::Duration};

pub(crate) use self::{
    commands::Command,
    keeper::Keeper,
    keys::{Keys, KeysSecret},
};

/// The flags about certificates.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// How long each serving certificate is valid; it is renewed after two thirds of that
    #[arg(
        long,
        env = "KUBEVEIL_TLS_LIFETIME",
        default_value = "720h",
        value_name = "DURATION"
    )]
    #[arg(value_parser = kubeveil_program::parse_duration)]
    tls_lifetime: Duration,

    /// Show the certificate in this folder (tls.crt, tls.key and optionally ca.crt) to those who
    /// ask for its names
    #[arg(long, env = "KUBEVEIL_TLS_DIR", value_name = "DIR")]
    tls_dir: Option<PathBuf>,

    /// Sign with the CA in this folder (tls.crt and tls.key); a new one there starts a rotation
    #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
    pub(crate) ca_dir: Option<PathBuf>,
}
