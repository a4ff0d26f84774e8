use std::path::PathBuf;

/// Why a certificate could not be read, issued or used. No message holds key material.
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
    Certificate(String),
    /// A private key is missing, malformed or not the certificate's.
    #[error("unusable private key: {0}")]
    Key(String),
    /// A user, group or tenant cannot be written to a certificate, or read from one.
    #[error("unusable client identity: {0}")]
    Identity(String),
    /// The cryptographic library failed to make a key or a signature.
    #[error("cannot issue a certificate: {0}")]
    Issue(String),
    /// rustls refused the configuration.
    #[error("cannot configure TLS: {0}")]
    Tls(String),
    /// A stored or provided file is missing or unusable.
    #[error("{what}: {cause}")]
    #[non_exhaustive]
    File {
        /// Which one.
        what: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A step of a rotation does not fit its state.
    #[error("{0}")]
    Rotation(&'static str),
    /// The CA with this subject was dropped by a rotation.
    #[error("{0} was retired by an earlier rotation, and is never trusted again; bring a new CA")]
    Retired(String),
    /// A file could not be written.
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
    pub(crate) fn certificate(cause: impl ToString) -> Self {
        Self::Certificate(cause.to_string())
    }

    pub(crate) fn in_file(what: impl ToString, cause: impl ToString) -> Self {
        Self::File {
            what: what.to_string(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn issue(cause: impl ToString) -> Self {
        Self::Issue(cause.to_string())
    }

    pub(crate) fn tls(cause: impl ToString) -> Self {
        Self::Tls(cause.to_string())
    }
}
