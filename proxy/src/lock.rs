//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that a panic in one request does not fail every later one.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
