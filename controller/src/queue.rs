//! A work queue, with a backoff for each key.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::Key;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LAST_BACKOFF: Duration = Duration::from_secs(60);

/// When to look at an object again. A change to it always comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Not until something changes.
    Settled,
    /// After this long.
    After(Duration),
    /// After twice as long as last time, up to a minute.
    Backoff,
}

/// The keys that a reconciler has yet to look at. A key that is added twice is looked at once.
#[derive(Clone, Debug)]
pub struct Queue {
    requests: mpsc::UnboundedSender<ScheduleRequest<Key>>,
    waiting: Arc<Mutex<HashMap<Key, Waiting>>>,
}

#[derive(Debug, PartialEq)]
enum Waiting {
    ForWorker,
    ForRetry,
}

/// The other end of a [`Queue`]. Dropping it, or its future, drops all queued and running work.
#[derive(Debug)]
pub struct Workers {
    queue: Queue,
    requests: mpsc::UnboundedReceiver<ScheduleRequest<Key>>,
}

impl Queue {
    /// An empty queue.
    pub fn new() -> (Self, Workers) {
        let (sender, requests) = mpsc::unbounded_channel();
        let queue = Self {
            requests: sender,
            waiting: Arc::default(),
        };
        (queue.clone(), Workers { queue, requests })
    }

    /// Has a key looked at as soon as a worker is free.
    pub fn add(&self, key: Key) {
        // While every worker hangs, nothing reads the channel, and repeats would pile up there.
        if self.waiting().insert(key.clone(), Waiting::ForWorker) != Some(Waiting::ForWorker) {
            self.add_after(key, Duration::ZERO);
        }
    }

    /// How many keys wait for a worker, or for another try after a failure.
    pub fn len(&self) -> usize {
        self.waiting().len()
    }

    /// Whether no key waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Ends the backoff of every key that has failed.
    pub fn retry_now(&self) {
        let keys: Vec<_> = self.waiting().keys().cloned().collect();
        for key in keys {
            self.add(key);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<Key, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_after(&self, key: Key, delay: Duration) {
        // With no workers left, there is nobody to tell.
        let _ = self.requests.send(ScheduleRequest {
            message: key,
            run_at: Instant::now() + delay,
        });
    }
}

impl Workers {
    /// The queue that feeds them.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Reconciles up to `concurrency` keys at once, and never one key twice at once.
    pub async fn run<F>(self, concurrency: usize, reconcile: impl Fn(Key) -> F) -> Infallible
    where
        F: Future<Output = Next>,
    {
        let Self {
            queue,
            mut requests,
        } = self;
        let mut due = pin!(scheduler(stream::poll_fn(move |cx| requests.poll_recv(cx))));
        let mut running = stream::FuturesUnordered::new();
        let mut busy = HashSet::new();
        let mut backoffs = HashMap::<Key, Duration>::new();

        loop {
            let has_room = busy.len() < concurrency;
            let mut startable = due.as_mut().hold_unless(|key| !busy.contains(key));
            tokio::select! {
                biased;
                Some((key, next)) = running.next() => {
                    busy.remove(&key);
                    let last_backoff = backoffs.remove(&key).unwrap_or_default();
                    match next {
                        Next::Settled => {}
                        Next::After(delay) => queue.add_after(key, delay),
                        Next::Backoff => {
                            let delay = (last_backoff * 2).clamp(FIRST_BACKOFF, LAST_BACKOFF);
                            backoffs.insert(key.clone(), delay);
                            queue.waiting().entry(key.clone()).or_insert(Waiting::ForRetry);
                            queue.add_after(key, delay);
                        }
                    }
                }
                Some(key) = startable.next(), if has_room => {
                    busy.insert(key.clone());
                    queue.waiting().remove(&key);
                    let work = reconcile(key.clone());
                    running.push(async move { (key, work.await) });
                }
            }
            // Reconcilers that are always ready must not starve the thread's other tasks.
            tokio::task::coop::consume_budget().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::{sleep, timeout};

    use super::*;

    /// When each key was started, in milliseconds, during one second.
    async fn starts(workers: Workers, work: impl AsyncFn(&str) -> Next) -> Vec<(String, u128)> {
        let start = Instant::now();
        let log = RefCell::new(Vec::new());
        let run = workers.run(2, async |key: Key| {
            log.borrow_mut()
                .push((key.name.clone(), start.elapsed().as_millis()));
            work(&key.name).await
        });
        timeout(Duration::from_secs(1), run).await.unwrap_err();
        log.into_inner()
    }

    fn times(log: &[(String, u128)], name: &str) -> Vec<u128> {
        log.iter()
            .filter(|start| start.0 == name)
            .map(|start| start.1)
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_key_backs_off_alone() {
        let (queue, workers) = Queue::new();
        for name in ["bad", "good", "good"] {
            queue.add(Key::cluster(name));
        }
        let log = starts(workers, async |name| {
            if name == "bad" {
                Next::Backoff
            } else {
                Next::Settled
            }
        })
        .await;
        assert_eq!(times(&log, "bad"), [0, 50, 150, 350, 750]);
        assert_eq!(times(&log, "good"), [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_changes_while_it_runs_waits_for_itself() {
        let (queue, workers) = Queue::new();
        queue.add(Key::cluster("busy"));
        let work = async |_: &str| {
            queue.add(Key::cluster("busy"));
            sleep(Duration::from_millis(400)).await;
            Next::Settled
        };
        assert_eq!(times(&starts(workers, work).await, "busy"), [0, 400, 800]);
    }
}
