//! Why a part of the proxy could not be set up.

use std::fmt::Write;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a part of the proxy could not be set up. Whoever configured the proxy is at fault, and never
/// a client: what goes wrong with a request is a [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kubeconfig cannot be used to reach its cluster. Print the error with its sources, as
    /// anyhow's `{:#}` does, to say why. No source quotes a key or a token.
    #[error("cannot use the kubeconfig: {what}")]
    #[non_exhaustive]
    Kubeconfig {
        /// The entry of the kubeconfig that is at fault, or the file that it names.
        what: String,
        /// What is wrong with that.
        #[source]
        source: BoxError,
    },
    /// Certificate authorities cannot be used to verify clients. The message holds rustls' reason.
    #[error("cannot trust these certificate authorities: {0}")]
    Trust(BoxError),
    /// This text cannot be an OIDC issuer.
    #[error("the issuer {0:?} is not an https URL")]
    Issuer(String),
}

impl Error {
    pub(crate) fn kubeconfig(what: &str, source: impl Into<BoxError>) -> Self {
        Self::Kubeconfig {
            what: what.to_owned(),
            source: source.into(),
        }
    }
}

/// An error and its causes on one line. hyper's own message rarely says more than "error".
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let _ = write!(text, ": {cause}");
    }
    text
}
