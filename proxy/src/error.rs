use std::fmt::Write;

/// Why a part of the proxy could not be set up. What goes wrong with a request is a
/// [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kubeconfig cannot be used to reach its cluster.
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    /// Certificate authorities cannot be used to verify clients.
    #[error("cannot trust these certificate authorities: {0}")]
    Trust(String),
    /// This text cannot be an OIDC issuer.
    #[error("the issuer {0:?} is not an https URL")]
    Issuer(String),
}

impl Error {
    pub(crate) fn kubeconfig(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::Kubeconfig(format!("{what}: {cause}"))
    }
}

/// An error and its causes on one line. hyper's own message rarely says more than "error".
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(error.source(), |cause| cause.source()).fold(
        error.to_string(),
        |mut text, cause| {
            let _ = write!(text, ": {cause}");
            text
        },
    )
}
