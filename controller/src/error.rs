//! The failures of a call.

use std::time::Duration;

use kube::core::Status;

/// Why a call to an API server failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server answered, and said no. The status code tells whether the request or the server is
    /// at fault.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The server did not answer in time: it is overloaded, or the network is at fault.
    #[error("no answer to {call} within {limit:?}")]
    Timeout {
        /// The method and path.
        call: String,
        /// How long was waited.
        limit: Duration,
    },
    /// The request could not be sent, or the answer could not be read. The network, the server or
    /// the client's TLS settings are at fault.
    #[error("{call}: {}", with_causes(&**cause))]
    Transport {
        /// The method and path.
        call: String,
        /// What went wrong.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The object is nested so deep that it may have been read in part, so it was not sent. Whoever
    /// wrote the object is at fault.
    #[error("the object is nested more than {} levels deep", crate::depth::LIMIT)]
    TooDeep,
    /// An [`Interceptor`](crate::Interceptor) failed the call.
    #[error("{0}")]
    Intercepted(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The HTTP status of a refusal.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }
}

/// An error with its causes, which for a failed connection are the only part worth reading.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        // Many errors quote their source in their own message.
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
