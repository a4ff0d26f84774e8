//! The memory that a group of callers may make the proxy hold, and its turn at long work.

mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::sync::Semaphore;

use crate::Status;

const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// The memory of a process that its [`Throttle`](crate::Throttle)s share. Clones count together.
///
/// No throttle may hold more than is left free. So one can take half, two a third each, and there
/// is always some for the next.
#[derive(Debug, Clone)]
pub struct MemoryPool(Arc<Meter>);

#[derive(Debug)]
struct Meter {
    limit: usize,
    used: AtomicUsize,
}

/// What one group of callers holds. Clones count together.
#[derive(Debug, Clone)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    own: Meter,
    pool: Option<MemoryPool>,
    /// Has one permit, which a job on the threads for long work holds.
    turn: Arc<Semaphore>,
}

/// Bytes that count against a [`Budget`] until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl MemoryPool {
    /// A pool of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Meter {
            limit: bytes,
            used: AtomicUsize::new(0),
        }))
    }

    /// How many of them are taken.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }
}

impl Budget {
    /// With a `limit` of zero, only the pool bounds it.
    pub(crate) fn new(limit: usize, pool: Option<MemoryPool>) -> Self {
        let own = Meter {
            limit: if limit == 0 { usize::MAX } else { limit },
            used: AtomicUsize::new(0),
        };
        Self(Arc::new(Account {
            own,
            pool,
            turn: Arc::new(Semaphore::new(1)),
        }))
    }

    /// Takes room for `bytes`, or fails with 429.
    pub fn charge(&self, bytes: usize) -> Result<Charge, Status> {
        let mut charge = self.overdraw(0);
        charge.grow_to(bytes).map(|()| charge)
    }

    /// Like [`charge`](Self::charge), but waits for up to `time_limit`.
    pub async fn charge_within(
        &self,
        bytes: usize,
        time_limit: Duration,
    ) -> Result<Charge, Status> {
        let deadline = tokio::time::Instant::now() + time_limit;
        loop {
            match self.charge(bytes) {
                Err(_) if tokio::time::Instant::now() < deadline => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Counts bytes that are in memory already, whether or not there is room.
    pub(crate) fn overdraw(&self, bytes: usize) -> Charge {
        for meter in self.meters() {
            meter.used.fetch_add(bytes, Relaxed);
        }
        Charge {
            budget: self.clone(),
            bytes,
        }
    }

    /// Fails once overdrafts have taken the budget to twice what it may hold.
    pub(crate) fn check_overdraft(&self) -> Result<(), Status> {
        if self.0.own.used.load(Relaxed) / 2 > self.allowance() {
            Err(self.exhausted())
        } else {
            Ok(())
        }
    }

    /// The most that this budget may hold now: its own limit, or what is free in the pool.
    fn allowance(&self) -> usize {
        let free = self
            .0
            .pool
            .as_ref()
            .map_or(usize::MAX, |pool| pool.0.limit.saturating_sub(pool.used()));
        free.min(self.0.own.limit)
    }

    fn meters(&self) -> impl Iterator<Item = &Meter> {
        [&self.0.own]
            .into_iter()
            .chain(self.0.pool.as_ref().map(|pool| &*pool.0))
    }

    fn exhausted(&self) -> Status {
        let message =
            "too many requests: what is open or unread has used up the caller's share of memory";
        Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(1)
    }
}

impl Charge {
    /// Makes this a charge of at least `bytes`, or leaves it as it is and fails with 429.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Status> {
        // The bytes are counted before the check, so that two callers cannot both get the last
        // room. On failure, dropping `more` takes them off again.
        let mut more = self.budget.overdraw(bytes.saturating_sub(self.bytes));
        if more.bytes > 0 && self.budget.0.own.used.load(Relaxed) > self.budget.allowance() {
            return Err(self.budget.exhausted());
        }
        self.bytes += std::mem::take(&mut more.bytes);
        Ok(())
    }

    /// The same bytes, which keep this charge until the last slice of them has been sent or
    /// dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Held {
            bytes,
            _charge: self,
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            for meter in self.budget.meters() {
                meter.used.fetch_sub(self.bytes, Relaxed);
            }
        }
    }
}

/// Bytes, and the charge for them, which must live as long as they do.
pub(crate) struct Held<T> {
    pub(crate) bytes: Bytes,
    pub(crate) _charge: T,
}

impl<T> AsRef<[u8]> for Held<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(budget: &Budget) -> Vec<Charge> {
        std::iter::from_fn(|| budget.charge(1).ok()).collect()
    }

    #[test]
    fn each_group_leaves_room_for_the_next() {
        let pool = MemoryPool::new(800);
        let held = [(); 3].map(|()| fill(&Budget::new(0, Some(pool.clone()))));
        assert_eq!(held.each_ref().map(Vec::len), [400, 200, 100]);
        drop(held);
        assert_eq!(pool.used(), 0);
    }

    #[test]
    fn a_charge_lasts_as_long_as_any_slice_of_its_bytes() {
        let budget = Budget::new(10, None);
        let slice = budget
            .charge(10)
            .unwrap()
            .attach(Bytes::from_static(b"abc"))
            .slice(1..);
        assert_eq!(
            budget.charge(1).unwrap_err().code(),
            StatusCode::TOO_MANY_REQUESTS
        );
        drop(slice);
        assert_eq!(fill(&budget).len(), 10);
    }
}
