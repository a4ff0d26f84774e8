//! Runs an HTTP/2 connection and all its streams as one task.
//!
//! With a task for each stream, a request wakes other threads several times, and they then contend
//! for the connection's lock. Connections are still spread over the runtime's threads.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::lock::locked;
use crate::wake::WakeFlag;

/// How often the connection and its streams may answer each other before other tasks have a turn.
const MAX_TURNS: usize = 8;

type Stream = BoxFuture<'static, std::thread::Result<()>>;

/// The streams of one connection. They end when this is dropped.
#[derive(Default)]
pub(super) struct Streams {
    running: FuturesUnordered<Stream>,
    executor: Executor,
}

/// Takes new streams from hyper, which calls it only while the connection is being polled.
#[derive(Clone, Default)]
pub(super) struct Executor(Arc<Mutex<Vec<Stream>>>);

impl Streams {
    pub(super) fn executor(&self) -> Executor {
        self.executor.clone()
    }

    /// Runs the streams until `connection` ends. It may be cancelled, and called again.
    pub(super) async fn run_with<F: Future>(&mut self, mut connection: Pin<&mut F>) -> F::Output {
        let flags = [(); 2].map(|()| Arc::new(WakeFlag::default()));
        let wakers = flags.clone().map(Waker::from);
        // Both parts are due at the start.
        for waker in &wakers {
            waker.wake_by_ref();
        }

        poll_fn(|task| {
            // While the task runs, a wake-up only sets its flag, and need not schedule the task.
            for flag in &flags {
                flag.stop_waking();
            }

            let [for_connection, for_streams] = &flags;
            let [connection_waker, streams_waker] = &wakers;
            for _ in 0..MAX_TURNS {
                if for_connection.take() {
                    let ended = connection
                        .as_mut()
                        .poll(&mut Context::from_waker(connection_waker));
                    if ended.is_ready() {
                        return ended;
                    }
                    for stream in self.executor.new_streams().drain(..) {
                        self.running.push(stream);
                        streams_waker.wake_by_ref();
                    }
                }
                if for_streams.take() {
                    let mut context = Context::from_waker(streams_waker);
                    while let Poll::Ready(Some(_ended_or_panicked)) =
                        self.running.poll_next_unpin(&mut context)
                    {}
                }
                if !flags.iter().any(|flag| flag.is_set()) {
                    break;
                }
            }

            // The flags are checked after registering, so that no wake-up in between is lost.
            for flag in &flags {
                flag.wake_from_now(task.waker());
            }
            if flags.iter().any(|flag| flag.is_set()) {
                task.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}

impl Executor {
    fn new_streams(&self) -> MutexGuard<'_, Vec<Stream>> {
        locked(&self.0)
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        // A stream that panics is dropped, which resets it. The others go on.
        self.new_streams()
            .push(Box::pin(AssertUnwindSafe(stream).catch_unwind()));
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        // Each stream holds the executor, so one that never started would keep itself alive.
        self.executor.new_streams().clear();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::pin;

    use hyper::rt::Executor as _;
    use tokio::sync::oneshot;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn a_stream_that_panics_or_never_rests_holds_up_no_other() {
        let mut streams = Streams::default();
        let executor = streams.executor();
        let (sender, receiver) = oneshot::channel();
        let connection = pin!(async {
            executor.execute(async { panic!("a router's fault") });
            executor.execute(poll_fn(|context| {
                context.waker().wake_by_ref();
                Poll::Pending
            }));
            executor.execute(async {
                sender
                    .send(tokio::spawn(yield_now()).await.is_ok())
                    .unwrap()
            });
            receiver.await
        });
        assert_eq!(streams.run_with(connection).await, Ok(true));
    }

    #[tokio::test]
    async fn streams_end_with_their_connection_even_if_they_never_started() {
        let mut streams = Streams::default();
        let held = Arc::new(());
        let executor = streams.executor();
        let start = || {
            let kept = (executor.clone(), Arc::clone(&held));
            executor.execute(pending().map(|()| drop(kept)));
        };
        let connection = pin!(async {
            start();
            yield_now().await;
            start();
        });
        streams.run_with(connection).await;
        drop(streams);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
