//! Lets a task poll only those of its parts that have been woken.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Notes that a part of a task is due, and wakes the task unless it is running anyway.
#[derive(Default)]
pub(crate) struct WakeFlag {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl WakeFlag {
    /// Clears the flag, and returns whether it was set.
    pub(crate) fn take(&self) -> bool {
        self.is_set() && self.woken.swap(false, Ordering::AcqRel)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.woken.load(Ordering::Acquire)
    }

    /// Check the flag after this, so that no wake-up in between is lost.
    pub(crate) fn wake_from_now(&self, task: &Waker) {
        self.task.register(task);
    }

    pub(crate) fn stop_waking(&self) {
        self.task.take();
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.task.wake();
    }
}

/// Waits for a rare event beside busy work. Polling a cancellation token takes a lock that all
/// connections share, and `select!` would do so each time that the work is due.
pub(crate) async fn rarely<F: Future>(event: F) -> F::Output {
    let mut event = pin!(event);
    let flag = Arc::new(WakeFlag::default());
    let waker = Waker::from(Arc::clone(&flag));
    waker.wake_by_ref();
    poll_fn(|task| {
        flag.wake_from_now(task.waker());
        if flag.take() {
            event.as_mut().poll(&mut Context::from_waker(&waker))
        } else {
            Poll::Pending
        }
    })
    .await
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn an_event_is_polled_at_the_start_and_when_it_has_come() {
        let (sender, mut receiver) = oneshot::channel();
        let mut polls = 0;
        let event = rarely(poll_fn(|context| {
            polls += 1;
            pin!(&mut receiver).poll(context)
        }));
        let work = async {
            for _ in 0..10 {
                yield_now().await;
            }
            sender.send(7).unwrap();
        };
        assert_eq!(tokio::join!(event, work).0, Ok(7));
        assert_eq!(polls, 2);
    }
}
