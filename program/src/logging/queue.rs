//! Carries log lines to stderr on a thread of their own, so that a full or closed pipe stops
//! nothing else.

use std::io::{self, Write, stderr};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const CAPACITY: usize = 2 << 20;
/// From here on the log counts as stalled. The rest of the room is for the lines of what has begun
/// already.
const STALLED_AT: usize = CAPACITY / 2;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static STATE: Mutex<State> = Mutex::new(State {
    waiting: Vec::new(),
    is_writing: false,
    is_broken: false,
    lost: 0,
});
static CHANGED: Condvar = Condvar::new();

struct State {
    waiting: Vec<u8>,
    is_writing: bool,
    is_broken: bool,
    lost: u64,
}

/// Waits, when it is dropped, for the last lines to be written.
#[must_use]
pub struct LogQueue(());

/// The subscriber writes each line to this in one piece.
pub(super) struct Line;

impl LogQueue {
    pub(super) fn start() -> io::Result<Self> {
        std::thread::Builder::new()
            .name("log".into())
            .spawn(drain)
            .map(|_| Self(()))
    }

    /// Whether a line that is logged now might never be written.
    pub fn is_stalled() -> bool {
        let state = state();
        state.is_broken || state.waiting.len() >= STALLED_AT
    }
}

impl Drop for LogQueue {
    fn drop(&mut self) {
        drop(CHANGED.wait_timeout_while(state(), FLUSH_TIMEOUT, |state| {
            state.is_writing || !state.waiting.is_empty()
        }));
    }
}

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = state();
        if state.waiting.len() + line.len() <= CAPACITY {
            state.waiting.extend_from_slice(line);
        } else {
            state.lost += 1;
        }
        CHANGED.notify_all();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn drain() {
    loop {
        let mut ready = CHANGED
            .wait_while(state(), |state| state.waiting.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let lines = std::mem::take(&mut ready.waiting);
        let lost = std::mem::take(&mut ready.lost);
        ready.is_writing = true;
        drop(ready);

        // The write may block for ever, so the lock must not be held during it.
        let outcome = stderr().write_all(&lines);
        if lost > 0 {
            tracing::error!(lost, "log lines were lost, because nobody read them");
        }

        let mut state = state();
        state.is_writing = false;
        state.is_broken = outcome.is_err();
        CHANGED.notify_all();
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
