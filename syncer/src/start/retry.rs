//! Work that a failure only postpones.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::Error;

const ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(60);

pub(super) async fn until_done<F: Future<Output = Result<(), Error>>>(
    what: &str,
    attempt: impl Fn() -> F,
) {
    until_done_telling(what, attempt, |_| ()).await;
}

pub(crate) async fn until_done_telling<F: Future<Output = Result<(), Error>>>(
    what: &str,
    attempt: impl Fn() -> F,
    mut failed: impl FnMut(&Error),
) {
    let timed_out = |_| {
        Err(Error::Timeout {
            what: what.into(),
            limit: ATTEMPT_LIMIT,
        })
    };
    let mut backoff = FIRST_BACKOFF;
    loop {
        let work = attempt();
        let Err(error) = timeout(ATTEMPT_LIMIT, work).await.unwrap_or_else(timed_out) else {
            return;
        };
        tracing::error!("{what} is not in place, and will be tried again: {error}");
        failed(&error);
        sleep(backoff).await;
        backoff = (backoff * 2).min(LAST_BACKOFF);
    }
}
