//! Background work: tasks that must never end, and steps that a failure only postpones.

use std::time::Duration;

use tokio::{
    task::{JoinError, JoinSet},
    time::{sleep, timeout},
};

use crate::Error;

const ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(60);

/// Runs work that should never end. If it does, `tasks` yields an error.
pub(crate) fn spawn(tasks: &mut JoinSet<Error>, work: impl Future + Send + 'static) {
    tasks.spawn(async move {
        work.await;
        Error::failed("keep a task running", "it ended")
    });
}

/// The error that a task has returned, or one for its panic.
pub(crate) fn why_ended(ended: Result<Error, JoinError>) -> Error {
    ended.unwrap_or_else(|panic| Error::failed("keep a task running", panic))
}

/// Repeats `attempt` with a growing pause until it succeeds. `what` names its result in the log.
pub(crate) async fn retry<F: Future<Output = Result<(), Error>>>(
    what: &str,
    attempt: impl Fn() -> F,
    mut on_failure: impl FnMut(&Error),
) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        let work = attempt();
        let error = match timeout(ATTEMPT_LIMIT, work).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error,
            Err(_) => Error::Timeout {
                what: what.into(),
                limit: ATTEMPT_LIMIT,
            },
        };
        tracing::error!("{what} is not in place, and will be tried again: {error}");
        on_failure(&error);

        sleep(backoff).await;
        backoff = (backoff * 2).min(LAST_BACKOFF);
    }
}
