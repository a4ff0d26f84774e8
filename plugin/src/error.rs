//! A plugin's error.

use std::time::Duration;

use crate::HookType;

/// The error of a hook or a controller.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a plugin could not start, or had to stop. Each message includes that of its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// Whoever deploys the plugin has left out a variable, or given it a wrong value.
    #[error("{variable} {problem}")]
    #[non_exhaustive]
    Environment {
        variable: &'static str,
        problem: String,
    },

    /// The syncer does not want this plugin. Asking again will not help.
    #[error("the syncer refused this plugin: {0}")]
    Refused(String),

    /// The syncer did not come, or did not come back.
    #[error("gave up after {limit:?} of waiting for {what}: {cause}")]
    #[non_exhaustive]
    Timeout {
        what: String,
        limit: Duration,
        cause: String,
        /// How the last call failed, unless none ended.
        source: Option<BoxError>,
    },

    /// The text names no [`HookType`].
    #[error("the hook type {0:?} is none of {all:?}", all = HookType::ALL)]
    UnknownHookType(String),

    /// The plugin's own controller failed.
    #[error("the controller failed: {0}")]
    Controller(#[source] BoxError),

    /// A step failed.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Failed {
        action: String,
        #[source]
        cause: BoxError,
    },
}

impl Error {
    pub(crate) fn failed(action: impl Into<String>, cause: impl Into<BoxError>) -> Self {
        Self::Failed {
            action: action.into(),
            cause: cause.into(),
        }
    }
}
