//! Two ways to repeat an operation: as fast as it goes, and at a fixed arrival rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// After a stall, more would be refused by the gateway's limit, or be a storm of upstream
/// handshakes.
const MOST_IN_FLIGHT: usize = 32;

/// Something to repeat. It gets a number, by which it may pick a connection.
pub(crate) trait Operation: Clone + Send + Sync + 'static {
    fn perform(&self, number: usize) -> impl Future<Output = Result<()>> + Send;
}

/// Keeps this many operations in flight for `duration`, and returns how many there were in all.
pub(crate) async fn saturate(
    operation: &impl Operation,
    in_flight: usize,
    duration: Duration,
) -> Result<usize> {
    let end = Instant::now() + duration;
    let caller = |number| {
        let operation = operation.clone();
        async move {
            let mut count = 0;
            while count == 0 || Instant::now() < end {
                operation.perform(number).await?;
                count += 1;
            }
            Ok(count)
        }
    };
    (0..in_flight)
        .map(caller)
        .collect::<JoinSet<_>>()
        .join_all()
        .await
        .into_iter()
        .sum()
}

/// Starts operations on schedule, whether or not the earlier ones are done, and returns their
/// latencies in milliseconds. Each counts from when it was due, so that a stall shows in all that
/// it delays.
pub(crate) async fn pace(
    operation: &impl Operation,
    per_second: f64,
    duration: Duration,
) -> Result<Vec<f64>> {
    let operation = operation.clone();
    let runtime = Handle::current();
    let places = Arc::new(Semaphore::new(MOST_IN_FLIGHT));
    // On a thread, since tokio's timers are up to a millisecond late.
    let schedule = move || {
        let start = Instant::now();
        let mut started = JoinSet::new();
        for number in 0..(per_second * duration.as_secs_f64()).ceil() as usize {
            let due = start + Duration::from_secs_f64(number as f64 / per_second);
            let operation = operation.clone();
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let places = Arc::clone(&places);
            let timed = async move {
                let _place = places.acquire().await?;
                operation
                    .perform(number)
                    .await
                    .map(|()| milliseconds_since(due))
            };
            started.spawn_on(timed, &runtime);
        }
        started
    };
    tokio::task::spawn_blocking(schedule)
        .await?
        .join_all()
        .await
        .into_iter()
        .collect()
}

pub(crate) fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
