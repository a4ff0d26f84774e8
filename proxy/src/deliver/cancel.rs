//! Ends a response from outside. A body is polled only while its client reads, so a deadline within
//! the body would never free what a client that has stopped reading holds.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::lock::locked;
use crate::stream_budget::charge_unread;
use crate::{Body, Permit, Status};

/// Lets a task take the body and its permit away from a response.
#[derive(Clone)]
struct CancelHandle(Arc<Mutex<State>>);

struct State {
    held: Option<(Body, Permit)>,
    /// Why the body was taken away, unless that was a clean end.
    failure: Option<Status>,
    reader: Option<Waker>,
    /// Whether a chunk has passed since the deadline was last checked.
    has_moved: bool,
}

/// Fails if no chunk passes for `time_limit`, be it the upstream or the client that has stalled.
pub(super) fn with_deadline(body: Body, permit: Permit, time_limit: Duration) -> Body {
    cancellable(body, permit, move |handle| async move {
        loop {
            tokio::time::sleep(time_limit).await;
            if !std::mem::take(&mut handle.state().has_moved) {
                return handle.end(Some(Status::new(
                    StatusCode::GATEWAY_TIMEOUT,
                    "the response has stalled",
                )));
            }
        }
    })
}

/// Ends cleanly, between two chunks, when the permit is withdrawn or the server says so.
pub(super) fn until_ended(body: Body, mut permit: Permit, server_end: CancellationToken) -> Body {
    let withdrawn = permit.take_end();
    cancellable(body, permit, |handle| async move {
        server_end.run_until_cancelled(withdrawn).await;
        handle.end(None);
    })
}

/// Fails when the permit is withdrawn, for a body whose clean end would say that it is whole.
pub(super) fn until_cut(body: Body, mut permit: Permit, server_end: CancellationToken) -> Body {
    let withdrawn = permit.take_end();
    cancellable(body, permit, |handle| async move {
        server_end.run_until_cancelled(withdrawn).await;
        handle.end(Some(Status::unavailable(
            "the caller's access has ended, or the proxy has",
        )));
    })
}

/// Passes `body` on, while a task of its own runs `watchdog` and may end it.
fn cancellable<F>(body: Body, permit: Permit, watchdog: impl FnOnce(CancelHandle) -> F) -> Body
where
    F: Future<Output = ()> + Send + 'static,
{
    let body = charge_unread(body, permit.budget().clone());
    let state = State {
        held: Some((body, permit)),
        failure: None,
        reader: None,
        has_moved: false,
    };

    let handle = CancelHandle(Arc::new(Mutex::new(state)));
    let watchdog = AbortOnDropHandle::new(tokio::spawn(watchdog(handle.clone())));
    Body::from_stream(stream::poll_fn(move |context| {
        let _until_the_body_is_dropped = &watchdog;
        let mut state = handle.state();
        let next = match &mut state.held {
            Some((body, _)) => body.poll_next_unpin(context),
            None => Poll::Ready(state.failure.take().map(Err)),
        };
        match &next {
            Poll::Pending => state.reader = Some(context.waker().clone()),
            Poll::Ready(Some(Ok(_))) => state.has_moved = true,
            Poll::Ready(Some(Err(cause))) => tracing::info!(%cause, "resetting a response"),
            Poll::Ready(None) => state.held = None,
        }
        next
    }))
}

impl CancelHandle {
    fn end(&self, failure: Option<Status>) {
        let mut state = self.state();
        if state.held.take().is_some() {
            state.failure = failure;
            if let Some(reader) = state.reader.take() {
                reader.wake();
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}
