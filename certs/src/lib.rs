//! Certificates for kubeveil: an authority, the serving and client certificates that it issues, and
//! a TLS server configuration that renews itself.
//!
//! ```
//! use std::time::Duration;
//! use kubeveil_certs::{CertificateAuthority, ClientCertificate, ClientIdentity, San, ServerTls};
//!
//! let ca = CertificateAuthority::generate("example")?;
//! let tls = ServerTls::new(&ca, &San::parse_list("api.example.com,192.0.2.1")?)?;
//! let for_next_connection = tls.current();
//!
//! let alice = ClientIdentity::new("alice", ["dev", "oncall"]);
//! let credential = ca.issue_client(&alice, Duration::from_secs(3600))?;
//! assert_eq!(ClientCertificate::from_der(&credential.chain()[0])?.identity, alice);
//! # Ok::<(), kubeveil_certs::Error>(())
//! ```
//!
//! Cryptography comes from the feature `aws-lc-rs` (the default) or `ring`. The process-wide
//! default provider of rustls is neither read nor set.

#![forbid(unsafe_code)]

mod authority;
mod bundle;
mod credential;
mod error;
mod expiry;
mod file;
mod folder;
mod identity;
mod info;
mod names;
mod rotation;
mod san;
mod server;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use crate::authority::CertificateAuthority;
pub use crate::bundle::TrustBundle;
pub use crate::credential::{Credential, SigningKeyPair};
pub use crate::error::Error;
pub use crate::expiry::ExpiryWarnings;
pub use crate::file::{decode_text, read_text, write_private};
pub use crate::identity::{ClientCertificate, ClientIdentity, TenantBinding};
pub use crate::info::CertificateInfo;
pub use crate::rotation::Authorities;
pub use crate::san::San;
pub use crate::server::{ServerTls, Serving};

#[cfg(not(any(feature = "aws-lc-rs", feature = "ring")))]
compile_error!("kubeveil-certs needs the feature `aws-lc-rs` or `ring`");

/// The provider that this crate's features select. With both on, it is aws-lc-rs, which alone has
/// post-quantum key exchange.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[cfg(feature = "aws-lc-rs")]
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    #[cfg(not(feature = "aws-lc-rs"))]
    #[allow(
        deprecated,
        reason = "rustls frowns on its lack of post-quantum key exchange; the embedder chose it"
    )]
    let provider = rustls::crypto::ring::default_provider();
    Arc::new(provider)
}
