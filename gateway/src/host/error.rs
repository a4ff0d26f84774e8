//! Deadlines for calls to the host, and errors that an operator can act on.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use kube::core::Status;
use tokio::time::{Instant, sleep, timeout};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(150);

/// A call to the host's API server that failed. It displays as one line that says what to do.
///
/// That line has the cause, so `source` gives none: a report would repeat it.
#[derive(Debug)]
pub(crate) struct HostError {
    /// Completes the sentence "cannot ...".
    action: String,
    cause: Cause,
}

#[derive(Debug)]
pub(crate) enum Cause {
    /// The host answered, and said no.
    Refused(Box<Status>),
    Timeout(Duration),
    /// The request could not be sent, or the answer could not be read.
    Transport(Box<dyn Error + Send + Sync>),
}

/// Gives a call to the host a deadline. `action` completes the sentence "cannot ...".
pub(crate) async fn with_deadline<T, E: Into<Cause>>(
    action: impl fmt::Display,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, HostError> {
    match timeout(CALL_TIMEOUT, request).await {
        Ok(result) => result.map_err(|error| HostError::new(action, error)),
        Err(_) => Err(HostError::new(action, Cause::Timeout(CALL_TIMEOUT))),
    }
}

/// Asks the host again and again, for what takes effect a moment after its write has returned.
pub(crate) async fn poll_until<F>(
    action: impl fmt::Display,
    done: impl Fn() -> F,
) -> Result<(), HostError>
where
    F: Future<Output = Result<bool, HostError>>,
{
    let deadline = Instant::now() + CALL_TIMEOUT;
    let mut pause = FIRST_PAUSE;
    while !done().await? {
        if Instant::now() > deadline {
            return Err(HostError::new(action, Cause::Timeout(CALL_TIMEOUT)));
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}

impl HostError {
    pub(super) fn new(action: impl fmt::Display, cause: impl Into<Cause>) -> Self {
        Self {
            action: action.to_string(),
            cause: cause.into(),
        }
    }

    /// The host's answer, if there was one.
    pub(crate) fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Refused(status) => Some(status),
            Cause::Timeout(_) | Cause::Transport(_) => None,
        }
    }

    /// Whether the host answered with this HTTP status.
    pub(crate) fn is(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }

    /// Whether the object was changed, made or deleted by someone else after we had read it.
    pub(crate) fn is_race(&self) -> bool {
        self.is(404) || self.is(409)
    }
}

/// What callers often make of a call's result.
pub(crate) trait Outcome<T> {
    /// Says what the call was for, where its verb and object would not. It completes "cannot ...".
    fn trying_to(self, action: impl fmt::Display) -> Result<T, HostError>;

    /// `None` if the host answered with this HTTP status.
    fn unless(self, code: u16) -> Result<Option<T>, HostError>;

    /// `None` if someone else changed, made or deleted the object first.
    fn unless_raced(self) -> Result<Option<T>, HostError>;
}

impl<T> Outcome<T> for Result<T, HostError> {
    fn trying_to(self, action: impl fmt::Display) -> Self {
        self.map_err(|error| HostError::new(action, error.cause))
    }

    fn unless(self, code: u16) -> Result<Option<T>, HostError> {
        match self {
            Err(error) if error.is(code) => Ok(None),
            other => other.map(Some),
        }
    }

    fn unless_raced(self) -> Result<Option<T>, HostError> {
        match self {
            Err(error) if error.is_race() => Ok(None),
            other => other.map(Some),
        }
    }
}

impl From<kube::Error> for Cause {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Transport(other.into()),
        }
    }
}

impl From<kubeveil_controller::Error> for Cause {
    fn from(error: kubeveil_controller::Error) -> Self {
        match error {
            kubeveil_controller::Error::Refused(status) => Self::Refused(status),
            kubeveil_controller::Error::Timeout { limit, .. } => Self::Timeout(limit),
            other => Self::Transport(other.into()),
        }
    }
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        Self::Transport(error.into())
    }
}

impl From<HostError> for kubeveil_proxy::Status {
    fn from(error: HostError) -> Self {
        // The details are in the host's names, and are for the operator.
        tracing::warn!(%error, "a call to the host failed");
        Self::unavailable(
            "the gateway could not complete a call to the host cluster; its log has the cause",
        )
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.action)?;
        match &self.cause {
            Cause::Refused(status) if status.code == 401 => {
                f.write_str("the host refuses our credentials; renew them")
            }
            Cause::Refused(status) => f.write_str(&status.message.trim().replace('\n', " ")),
            Cause::Timeout(waited) => write!(f, "gave up after {} s", waited.as_secs()),
            Cause::Transport(error) => root_cause(&**error).fmt(f),
        }
    }
}

impl Error for HostError {}

/// The layers above the last one say only "client error (Connect)" and the like.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> impl fmt::Display + 'a {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
}
