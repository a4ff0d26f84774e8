//! Calls to the host, with deadlines and errors that an operator can act on.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use kube::core::Status;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(150);

/// A call to the host's API server that failed. It displays as one line that says what to do.
#[derive(Debug)]
pub(crate) struct HostError {
    action: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Client(Box<kube::Error>),
    Timeout(Duration),
}

/// Gives a call to the host a deadline. `action` completes the sentence "cannot ...".
pub(crate) async fn call<T>(
    action: impl fmt::Display,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, HostError> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(result) => result.map_err(|error| HostError::new(action, error)),
        Err(_) => Err(HostError::timeout(action, CALL_TIMEOUT)),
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
    let deadline = tokio::time::Instant::now() + CALL_TIMEOUT;
    let mut pause = Duration::from_millis(5);
    while !done().await? {
        if tokio::time::Instant::now() > deadline {
            return Err(HostError::timeout(action, CALL_TIMEOUT));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}

impl HostError {
    pub(crate) fn new(action: impl fmt::Display, error: kube::Error) -> Self {
        Self {
            action: action.to_string(),
            cause: Cause::Client(Box::new(error)),
        }
    }

    pub(crate) fn timeout(action: impl fmt::Display, waited: Duration) -> Self {
        Self {
            action: action.to_string(),
            cause: Cause::Timeout(waited),
        }
    }

    /// The host's answer, if there was one.
    pub(crate) fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Client(error) => match &**error {
                kube::Error::Api(status) => Some(status),
                _ => None,
            },
            Cause::Timeout(_) => None,
        }
    }

    /// Whether the host answered with this HTTP status.
    pub(crate) fn is(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.action)?;
        match (&self.cause, self.status()) {
            (_, Some(status)) if status.code == 401 => {
                f.write_str("the host refuses our credentials; renew them")
            }
            (_, Some(status)) => f.write_str(&status.message.trim().replace('\n', " ")),
            (Cause::Timeout(waited), _) => write!(f, "gave up after {} s", waited.as_secs()),
            (Cause::Client(error), _) => root_cause(&**error).fmt(f),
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
