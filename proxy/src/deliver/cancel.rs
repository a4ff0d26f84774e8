//! Ends a response from outside. A body is polled only while its client reads, so a deadline within
//! the body would never free what a client that has stopped reading holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::budget::charge_unread;
use crate::{Body, Permit, Status};

#[derive(Clone)]
struct Leash(Arc<Mutex<State>>);

struct State {
    held: Option<(Body, Permit)>,
    /// Why the body was taken away, unless that was a clean end.
    failure: Option<Status>,
    reader: Option<Waker>,
    has_moved: bool,
}

/// Fails if no chunk passes for `patience`, be it the upstream or the client that has stalled.
pub(super) fn with_deadline(body: Body, permit: Permit, patience: Duration) -> Body {
    leashed(body, permit, move |leash| async move {
        loop {
            tokio::time::sleep(patience).await;
            if !std::mem::take(&mut leash.state().has_moved) {
                return leash.end(Some(Status::new(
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
    leashed(body, permit, |leash| async move {
        server_end.run_until_cancelled(withdrawn).await;
        leash.end(None);
    })
}

/// Fails when the permit is withdrawn, for a body whose clean end would say that it is whole.
pub(super) fn until_cut(body: Body, mut permit: Permit, server_end: CancellationToken) -> Body {
    let withdrawn = permit.take_end();
    leashed(body, permit, |leash| async move {
        server_end.run_until_cancelled(withdrawn).await;
        leash.end(Some(Status::unavailable(
            "the caller's access has ended, or the proxy has",
        )));
    })
}

fn leashed<F>(body: Body, permit: Permit, keeper: impl FnOnce(Leash) -> F) -> Body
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
    let leash = Leash(Arc::new(Mutex::new(state)));
    let keeper = AbortOnDropHandle::new(tokio::spawn(keeper(leash.clone())));
    Body::from_stream(stream::poll_fn(move |context| {
        let _until_the_body_is_dropped = &keeper;
        let mut state = leash.state();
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

impl Leash {
    fn end(&self, failure: Option<Status>) {
        let mut state = self.state();
        if state.held.take().is_some() {
            state.failure = failure;
            state.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
