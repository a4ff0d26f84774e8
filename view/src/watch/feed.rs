//! One watch's events, handed out to the clients that follow it. No I/O happens here.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// How far a client may fall behind. Then its watch ends cleanly, and it resumes from its last
/// event.
const BACKLOG_BYTES: usize = 4 << 20;
/// Enough for the time between a client's list and its watch.
const HISTORY_BYTES: usize = 1 << 20;

/// An event, which counts against its follower's backlog until it is dropped.
pub(crate) struct Queued {
    pub(crate) frame: Bytes,
    _room: OwnedSemaphorePermit,
}

pub(crate) struct Feed {
    /// The history has every event after this version.
    complete_after: u64,
    history: VecDeque<Entry>,
    history_bytes: usize,
    /// By owner, so that an event wakes nobody else.
    followers: HashMap<String, Vec<Follower>>,
    is_closed: bool,
}

pub(crate) struct Entry {
    pub(crate) version: u64,
    /// `None` for an object of the host's own.
    pub(crate) owner: Option<String>,
    pub(crate) frame: Bytes,
}

struct Follower {
    after: u64,
    wants_bookmarks: bool,
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

impl Feed {
    pub(crate) fn starting_after(version: u64) -> Self {
        Self {
            complete_after: version,
            history: VecDeque::new(),
            history_bytes: 0,
            followers: HashMap::new(),
            is_closed: false,
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// An owner's events after a version, or `None` if some of those are no longer here.
    pub(crate) fn follow(
        &mut self,
        owner: &str,
        after: u64,
        wants_bookmarks: bool,
    ) -> Option<mpsc::UnboundedReceiver<Queued>> {
        if self.is_closed || after < self.complete_after {
            return None;
        }
        let (queue, events) = mpsc::unbounded_channel();
        let follower = Follower {
            after,
            wants_bookmarks,
            queue,
            room: Arc::new(Semaphore::new(BACKLOG_BYTES)),
        };
        let mut missed = self
            .history
            .iter()
            .filter(|entry| entry.owner.as_deref() == Some(owner));
        if missed.all(|entry| follower.offer(entry.version, &entry.frame)) {
            let followers = self.followers.entry(owner.to_owned()).or_default();
            followers.retain(|follower| !follower.queue.is_closed());
            followers.push(follower);
        }
        Some(events)
    }

    pub(crate) fn publish(&mut self, entry: Entry) {
        let Some(owner) = &entry.owner else { return };
        if let Some(followers) = self.followers.get_mut(owner) {
            followers.retain(|follower| follower.offer(entry.version, &entry.frame));
        }
        self.history_bytes += entry.frame.len();
        self.history.push_back(entry);
        while self.history_bytes > HISTORY_BYTES
            && let Some(oldest) = self.history.pop_front()
        {
            self.history_bytes -= oldest.frame.len();
            self.complete_after = oldest.version;
        }
    }

    pub(crate) fn publish_bookmark(&mut self, version: u64, frame: &Bytes) {
        self.followers.retain(|_, followers| {
            followers.retain(|follower| {
                if follower.wants_bookmarks {
                    follower.offer(version, frame)
                } else {
                    !follower.queue.is_closed()
                }
            });
            !followers.is_empty()
        });
    }

    /// Ends every follower's watch. An error, such as a 410, is about the version that the host was
    /// asked for, so it goes only to those who asked for the same. The others simply watch again.
    pub(crate) fn close(&mut self, error: Option<(u64, Bytes)>) {
        self.is_closed = true;
        for follower in self.followers.drain().flat_map(|(_, followers)| followers) {
            if let Some((_, frame)) = error
                .as_ref()
                .filter(|(version, _)| *version == follower.after)
            {
                follower.offer(u64::MAX, frame);
            }
        }
    }
}

impl Follower {
    /// Says whether it is still following.
    fn offer(&self, version: u64, frame: &Bytes) -> bool {
        if version <= self.after {
            return !self.queue.is_closed();
        }
        let room =
            Arc::clone(&self.room).try_acquire_many_owned(frame.len().min(BACKLOG_BYTES) as u32);
        let Ok(room) = room else {
            return false;
        };
        let event = Queued {
            frame: frame.clone(),
            _room: room,
        };
        self.queue.send(event).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(version: u64, owner: &str, size: usize) -> Entry {
        Entry {
            version,
            owner: Some(owner.into()),
            frame: format!("{version:size$}").into(),
        }
    }

    fn drain(events: &mut mpsc::UnboundedReceiver<Queued>) -> Vec<String> {
        std::iter::from_fn(|| events.try_recv().ok())
            .map(|event| String::from_utf8_lossy(&event.frame).trim().into())
            .collect()
    }

    #[test]
    fn a_follower_gets_its_own_tenants_events_after_its_version_once() {
        let mut feed = Feed::starting_after(10);
        for entry in [entry(11, "a", 0), entry(12, "a", 0), entry(13, "b", 0)] {
            feed.publish(entry);
        }
        let mut late = feed.follow("a", 11, false).unwrap();
        let mut ahead = feed.follow("a", 15, true).unwrap();
        feed.publish_bookmark(14, &"early bookmark".into());
        for entry in [entry(15, "a", 0), entry(16, "b", 0), entry(17, "a", 0)] {
            feed.publish(entry);
        }
        feed.publish_bookmark(18, &"bookmark".into());

        assert_eq!(drain(&mut late), ["12", "15", "17"]);
        assert_eq!(drain(&mut ahead), ["17", "bookmark"]);
    }

    #[test]
    fn nobody_joins_from_before_the_history() {
        let mut feed = Feed::starting_after(10);
        assert!(feed.follow("a", 9, false).is_none());
        for version in 11..=13 {
            feed.publish(entry(version, "b", 60_000));
        }
        assert!(feed.follow("a", 10, false).is_some());
        for version in 14..=40 {
            feed.publish(entry(version, "b", 60_000));
        }
        assert!(feed.follow("a", 10, false).is_none() && feed.follow("a", 30, false).is_some());
    }

    #[test]
    fn a_slow_follower_is_ended_without_a_gap_and_holds_up_nobody() {
        let mut feed = Feed::starting_after(0);
        let [mut slow, mut quick] = [(); 2].map(|()| feed.follow("a", 0, false).unwrap());
        for version in 1..=100 {
            feed.publish(entry(version, "a", if version < 100 { 60_000 } else { 0 }));
            assert_eq!(drain(&mut quick), [version.to_string()]);
        }
        assert_eq!(
            drain(&mut slow),
            Vec::from_iter((1..=BACKLOG_BYTES / 60_000).map(|version| version.to_string()))
        );
        assert!(slow.is_closed());
    }

    #[test]
    fn an_error_goes_only_to_those_whom_it_is_about() {
        let mut feed = Feed::starting_after(1);
        let [mut stale, mut fresh] = [1, 500].map(|after| feed.follow("a", after, false).unwrap());
        feed.close(Some((1, "gone".into())));
        assert_eq!(drain(&mut stale), ["gone"]);
        assert!(
            drain(&mut fresh).is_empty()
                && fresh.is_closed()
                && feed.follow("a", 600, false).is_none()
        );
    }
}
