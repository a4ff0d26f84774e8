//! What can go wrong, apart from the failures that clients are told of.

use kubeveil_proxy::Status;

/// Why there can be no [`View`](crate::View).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system gave no random bytes for a key.
    #[error("the system gives no random bytes")]
    NoRandomBytes,
}

/// The cause is only logged, since it could quote an object that the client must not see.
pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Status {
    tracing::warn!(%cause, "cannot filter a response of the host");
    Status::bad_gateway("the API server's response cannot be filtered for this tenant")
}
