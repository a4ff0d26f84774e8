//! The flags about certificates.

use std::{path::PathBuf, time::Duration};

/// The flags about certificates.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct CertificateOptions {
    /// How long each serving certificate is valid; it is renewed after two thirds of that
    #[arg(
        long,
        env = "KUBEVEIL_TLS_LIFETIME",
        default_value = "720h",
        value_name = "DURATION"
    )]
    #[arg(value_parser = kubeveil_program::parse_duration)]
    pub(crate) tls_lifetime: Duration,

    /// Show the certificate in this folder (tls.crt, tls.key and optionally ca.crt) to those who
    /// ask for its names
    #[arg(long, env = "KUBEVEIL_TLS_DIR", value_name = "DIR")]
    pub(crate) tls_dir: Option<PathBuf>,

    /// Sign with the CA in this folder (tls.crt and tls.key); a new one there starts a rotation
    #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
    pub(crate) ca_dir: Option<PathBuf>,
}
