//! Whether a person has been using a tenant through this replica.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// All versions of one tenant share it. Requests only set a flag, and a task collects it.
#[derive(Debug, Default)]
pub(crate) struct Presence {
    is_used: AtomicBool,
    /// Each open session holds a clone.
    sessions: Arc<()>,
}

/// A terminal, a forwarded port or a followed log. The tenant is in use until it is dropped.
pub(crate) struct Session {
    _counted: Arc<()>,
}

impl Presence {
    pub(crate) fn note_use(&self) {
        // A load leaves the cache line shared among the cores, and a store would not.
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }

    pub(crate) fn open_session(&self) -> Session {
        Session {
            _counted: self.sessions.clone(),
        }
    }

    /// Whether a request has come since the last call.
    pub(crate) fn take_use(&self) -> bool {
        self.is_used.swap(false, Relaxed)
    }

    pub(crate) fn has_sessions(&self) -> bool {
        Arc::strong_count(&self.sessions) > 1
    }
}
