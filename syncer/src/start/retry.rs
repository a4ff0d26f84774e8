//! Work that a failure only postpones.

use std::time::Duration;

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::Error;

const ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(60);

/// For what a tenant's own broken webhook can block. The tenant needs the API to mend that, so the start goes on.
pub(super) async fn now_or_later<F: Future<Output = Result<(), Error>> + Send>(
    tasks: &mut JoinSet<Error>,
    what: &'static str,
    attempt: impl Fn() -> F + Send + 'static,
) {
    if !succeeds(what, attempt()).await {
        tasks.spawn(async move {
            until_done(what, attempt).await;
            tracing::info!("{what} is in place now");
            std::future::pending().await
        });
    }
}

pub(super) async fn until_done<F: Future<Output = Result<(), Error>>>(what: &str, attempt: impl Fn() -> F) {
    let mut backoff = FIRST_BACKOFF;
    while !succeeds(what, attempt()).await {
        sleep(backoff).await;
        backoff = (backoff * 2).min(LAST_BACKOFF);
    }
}

async fn succeeds(what: &str, work: impl Future<Output = Result<(), Error>>) -> bool {
    let timed_out = |_| Err(Error::Timeout { what: what.into(), limit: ATTEMPT_LIMIT });
    let outcome = timeout(ATTEMPT_LIMIT, work).await.unwrap_or_else(timed_out);
    outcome
        .inspect_err(|error| tracing::error!("{what} is not in place, and will be tried again: {error}"))
        .is_ok()
}
