//! Why a certificate could not be read, issued or used.

use std::path::PathBuf;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a certificate could not be read, issued or used. No message holds key material.
///
/// Whoever supplied the name, the certificate or the file is at fault, unless a variant says
/// otherwise. These errors are often logged on one line, so each message but that of
/// [`Write`](Self::Write) ends with its cause. The variant keeps that cause for a caller to
/// downcast, and `source` does not give it again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A subject alternative name is neither a DNS name nor an IP address.
    #[error("{input:?} is not a DNS name or an IP address: {hint}")]
    #[non_exhaustive]
    San {
        /// The name as it was given.
        input: String,
        /// What to write instead.
        hint: String,
    },
    /// A certificate is missing, malformed or unfit for its use.
    #[error("unusable certificate: {0}")]
    Certificate(Cause),
    /// A private key is missing, malformed or not the certificate's. The parser's own error is not
    /// kept, since it could quote the key.
    #[error("unusable private key: {0}")]
    Key(String),
    /// A user, group or tenant cannot be written to a certificate, or read from one.
    #[error("unusable client identity: {0}")]
    Identity(String),
    /// The cryptographic library failed to make a key or a signature, by no fault of the caller.
    #[error("cannot issue a certificate: {0}")]
    Issue(Cause),
    /// rustls refused the configuration, by no fault of the caller.
    #[error("cannot configure TLS: {0}")]
    Tls(Cause),
    /// A stored or provided file is missing or unusable.
    #[error("{what}: {cause}")]
    #[non_exhaustive]
    File {
        /// Which one.
        what: String,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The operator asked for a step of a rotation that does not fit its state.
    #[error("{0}")]
    Rotation(&'static str),
    /// The CA with this subject was dropped by a rotation.
    #[error("{0} was retired by an earlier rotation, and is never trusted again; bring a new CA")]
    Retired(String),
    /// The operating system refused to write a file.
    #[error("cannot write {}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
}

impl Error {
    pub(crate) fn certificate(cause: impl Into<Cause>) -> Self {
        Self::Certificate(cause.into())
    }

    pub(crate) fn in_file(what: impl ToString, cause: impl Into<Cause>) -> Self {
        Self::File {
            what: what.to_string(),
            cause: cause.into(),
        }
    }

    pub(crate) fn issue(cause: impl Into<Cause>) -> Self {
        Self::Issue(cause.into())
    }

    pub(crate) fn tls(cause: impl Into<Cause>) -> Self {
        Self::Tls(cause.into())
    }
}
