//! Tells a watch that keeps failing from one that was only interrupted.

use std::time::{Duration, Instant};

/// How long a watch may fail before its store counts as stale.
const TOLERATED: Duration = Duration::from_secs(30);
/// A watch that has resumed says nothing until an object changes, so only the end of its errors
/// shows it.
const QUIET: Duration = Duration::from_secs(10);

/// A run of failures, with no news from the host in between.
pub(super) struct Outage {
    pub(super) problem: String,
    /// A new list has begun. Its end is announced, so silence means nothing.
    pub(super) is_listing: bool,
    first: Instant,
    last: Instant,
}

impl Outage {
    /// The outage after one more failure.
    pub(super) fn after(earlier: Option<&Self>, problem: String, now: Instant) -> Self {
        let first = earlier
            .filter(|earlier| earlier.goes_on(now))
            .map_or(now, |earlier| earlier.first);
        Self {
            problem,
            is_listing: false,
            first,
            last: now,
        }
    }

    pub(super) fn goes_on(&self, now: Instant) -> bool {
        self.is_listing || now - self.last < QUIET
    }

    pub(super) fn is_lasting(&self, now: Instant) -> bool {
        self.goes_on(now) && now - self.first >= TOLERATED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_of_failures_is_lasting() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let fail = |earlier: Option<Outage>, second| {
            Some(Outage::after(earlier.as_ref(), "no".into(), at(second)))
        };
        let mut unbroken = (0..30).fold(None, fail).unwrap();
        assert_eq!(
            [29, 30, 45].map(|second| unbroken.is_lasting(at(second))),
            [false, true, false]
        );
        unbroken.is_listing = true;
        assert!(unbroken.is_lasting(at(45)));
        assert!(
            ![0, 20, 40]
                .into_iter()
                .fold(None, fail)
                .unwrap()
                .is_lasting(at(40))
        );
    }
}
