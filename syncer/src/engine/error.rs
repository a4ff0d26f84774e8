//! Why an object could not be synced, sorted by who is at fault.

use kubeveil_plugin::{BoxError, HookType};
use kubeveil_program::guards::Breach;

/// Why an object is not in step yet.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyncError {
    /// Nobody is at fault, and nobody is told: the next attempt will see newer objects.
    #[error("a cache is behind")]
    StaleCache,
    /// The tenant's object cannot be synced as it is.
    #[error("{0}")]
    Invalid(String),
    /// An annotation of the tenant's object should hold JSON, and does not.
    #[error("{key} is no JSON: {source}")]
    InvalidAnnotation {
        key: String,
        source: serde_json::Error,
    },
    /// The tenant's object asks for what the guards do not allow.
    #[error("{0}")]
    Forbidden(Breach),
    /// The function of an embedding program has refused the object.
    #[error("{0}")]
    Translation(#[source] BoxError),
    /// An API server, or a hook on the way to it, has failed or refused.
    #[error(transparent)]
    Call(#[from] kubeveil_controller::Error),
}

/// Why the hooks do not let an object go on. It comes inside [`SyncError::Call`].
#[derive(Debug, thiserror::Error)]
pub(crate) enum HookError {
    /// Until a plugin registers, nobody knows which kinds it hooks.
    #[error("waiting for {0}")]
    Waiting(String),
    #[error("{owner} failed in its {hook_type} hook for {kind}: {}", excerpt(&.cause.to_string()))]
    Failed {
        owner: String,
        hook_type: HookType,
        kind: String,
        #[source]
        cause: BoxError,
    },
}

impl HookError {
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting(_))
    }
}

/// A plugin's words as one line of bounded length, for logs and Events.
pub(crate) fn excerpt(text: &str) -> String {
    const LIMIT: usize = 500;
    let line = text
        .chars()
        .take(LIMIT)
        .map(|c| if c.is_control() { ' ' } else { c });
    line.chain(text.chars().nth(LIMIT).map(|_| '…')).collect()
}
