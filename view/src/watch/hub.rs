//! Shared watches of the host: one for each resource and representation, whatever the number of
//! tenants.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use kubeveil_proxy::{Call, Identity, Route, Status, Upstream};
use kubeveil_translate::Query;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::event::Event;
use super::feed::{Entry, Feed, Queued};
use super::framing::{Frames, error_event};
use crate::encoding::{Encoding, ask_for_protobuf};
use crate::error::unreadable;
use crate::protobuf;
use crate::session::Session;

const OPEN_TIMEOUT: Duration = Duration::from_secs(75);
/// A watch that the host ends sooner than this is not opened again, which could spin.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

type OwnerOf = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub(crate) struct Hub {
    sources: Mutex<HashMap<(String, HeaderValue), Weak<Source>>>,
    owner_of: OwnerOf,
}

/// A watch of the host. It runs while anyone follows it.
struct Source {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    feed: Mutex<Feed>,
    columns: OnceLock<Box<RawValue>>,
}

/// What a client wants to watch, in a form that other clients may have in common with it.
pub(crate) struct Topic {
    /// With nothing that is this client's own.
    call: Call,
    wants_bookmarks: bool,
}

pub(crate) struct Subscription {
    events: mpsc::UnboundedReceiver<Queued>,
    source: Arc<Source>,
}

impl Topic {
    /// `None` for a watch with a selector, or one that the host should get to refuse.
    pub(crate) fn of(watch: &Call) -> Option<Self> {
        let query = &watch.request.query;
        let has_selector = ["labelSelector", "fieldSelector", "shardSelector"]
            .iter()
            .any(|name| query.get(name).is_some());
        if has_selector
            || query.get("resourceVersionMatch")
                != query.get("sendInitialEvents").map(|_| "NotOlderThan")
        {
            return None;
        }
        let mut call = watch.clone().for_everyone();
        call.headers =
            HeaderMap::from_iter([(ACCEPT, representation(watch.headers.get(ACCEPT)?)?)]);
        if Encoding::asked_by(watch) == Encoding::Protobuf {
            ask_for_protobuf(&mut call).ok()?;
        }
        call.request.query = Query::default();
        call.request.query.set("allowWatchBookmarks", "true");
        match query.get("includeObject") {
            None | Some("Metadata") => {}
            Some("Object") => call.request.query.set("includeObject", "Object"),
            Some(_) => return None,
        }
        Some(Self {
            call,
            wants_bookmarks: query.flag("allowWatchBookmarks"),
        })
    }

    fn key(&self) -> (String, HeaderValue) {
        (self.call.request.url(), self.call.headers[ACCEPT].clone())
    }
}

impl Hub {
    pub(crate) fn new(owner_of: OwnerOf) -> Self {
        Self {
            sources: Mutex::default(),
            owner_of,
        }
    }

    pub(crate) fn has(&self, topic: &Topic) -> bool {
        running(&lock(&self.sources), topic).is_some()
    }

    /// A viewer's events after a version. `None` if the shared watch is past it already.
    ///
    /// If there is no such watch, it starts at that version, which therefore must not lie in the
    /// future.
    pub(crate) fn follow(
        &self,
        session: &Session,
        topic: &Topic,
        after: u64,
    ) -> Option<Subscription> {
        let default_namespace = session.default_namespace().ok()?;
        let owner = &(self.owner_of)(&default_namespace)?;
        let mut sources = lock(&self.sources);
        if let Some(source) = running(&sources, topic) {
            let events = lock(&source.state.feed).follow(owner, after, topic.wants_bookmarks)?;
            return Some(Subscription { events, source });
        }

        // The client follows before the task starts, so that it hears even the first error.
        let mut feed = Feed::starting_after(after);
        let events = feed.follow(owner, after, topic.wants_bookmarks)?;
        let state = Arc::new(State {
            feed: Mutex::new(feed),
            columns: OnceLock::new(),
        });
        let pump = Pump {
            upstream: session.upstream.clone(),
            overseer: session.viewer.overseer().clone(),
            owner_of: self.owner_of.clone(),
            call: topic.call.clone(),
            state: state.clone(),
            position: after,
        };
        let source = Arc::new(Source {
            state,
            _task: AbortOnDropHandle::new(tokio::spawn(pump.run())),
        });

        sources.retain(|_, source| source.strong_count() > 0);
        sources.insert(topic.key(), Arc::downgrade(&source));
        Some(Subscription { events, source })
    }
}

impl Subscription {
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        self.events.recv().await.map(|event| event.frame)
    }

    /// The columns, if this is a watch of Tables and has had an event.
    pub(crate) fn columns(&self) -> Option<&RawValue> {
        self.source.state.columns.get().map(|columns| &**columns)
    }
}

/// One spelling for each representation, so that clients cannot make new topics by varying theirs.
fn representation(accept: &HeaderValue) -> Option<HeaderValue> {
    let preferred = accept.to_str().ok()?.split(',').next()?;
    let parameter = |name| {
        preferred
            .split(';')
            .find_map(|parameter: &str| parameter.trim().strip_prefix(name))
    };
    match (parameter("as="), parameter("g="), parameter("v=")) {
        (None, None, None) => Some(HeaderValue::from_static("application/json")),
        (
            Some(kind @ ("Table" | "PartialObjectMetadata")),
            Some("meta.k8s.io"),
            Some(version @ ("v1" | "v1beta1")),
        ) => format!("application/json;as={kind};g=meta.k8s.io;v={version},application/json")
            .try_into()
            .ok(),
        _ => None,
    }
}

fn running(
    sources: &HashMap<(String, HeaderValue), Weak<Source>>,
    topic: &Topic,
) -> Option<Arc<Source>> {
    sources
        .get(&topic.key())?
        .upgrade()
        .filter(|source| !lock(&source.state.feed).is_closed())
}

/// Fills a feed from the host. It outlives the client that started it, and so holds nothing of that
/// client's.
struct Pump {
    upstream: Upstream,
    overseer: Identity,
    owner_of: OwnerOf,
    call: Call,
    state: Arc<State>,
    /// The version of the last event.
    position: u64,
}

impl Pump {
    async fn run(mut self) {
        let error = loop {
            let opened = Instant::now();
            self.call
                .request
                .query
                .set("resourceVersion", self.position.to_string());
            match self.relay().await {
                Ok(None) if opened.elapsed() >= SHORTEST_WATCH => {}
                Ok(error) => break error,
                Err(status) => {
                    let url = self.call.request.url();
                    tracing::info!(url, %status, "a shared watch has ended");
                    break error_event(Encoding::asked_by(&self.call), &status).ok();
                }
            }
        };
        lock(&self.state.feed).close(error.map(|frame| (self.position, frame)));
    }

    /// Returns when the host ends the watch, with its ERROR event if there was one.
    async fn relay(&mut self) -> Result<Option<Bytes>, Status> {
        let route = Route::new(&self.upstream, &self.overseer);
        let timed_out = |_| Status::unavailable("timed out waiting for the host to start a watch");
        let response = timeout(OPEN_TIMEOUT, route.forward(&self.call))
            .await
            .map_err(timed_out)??;
        let (head, mut body) = protobuf::check(response).await?.into_parts();
        let encoding = Encoding::asked_by(&self.call);
        encoding.expect_of(&head.headers)?;
        let mut frames = Frames::new(encoding);
        let mut events = Vec::new();
        while let Some(chunk) = body.try_next().await? {
            frames.feed(chunk, &mut events)?;
            for frame in events.drain(..) {
                // A copy, since a slice would keep the whole of a read buffer alive in the history.
                let frame = Bytes::copy_from_slice(&frame);
                let event = Event::parse(encoding, &frame)?;
                if event.is_error() {
                    return Ok(Some(frame));
                }
                self.publish(event, &frame)?;
            }
        }
        Ok(None)
    }

    fn publish(&mut self, event: Event<'_>, frame: &Bytes) -> Result<(), Status> {
        let version = event
            .position()
            .ok_or_else(|| unreadable("an event's version is not a number"))?;
        if let Some(columns) = event.columns() {
            self.state.columns.get_or_init(|| columns.to_owned());
        }
        match event.into_subject()? {
            None => lock(&self.state.feed).publish_bookmark(version, frame),
            Some(subject) => lock(&self.state.feed).publish(Entry {
                version,
                owner: (self.owner_of)(&subject.namespace),
                frame: frame.clone(),
            }),
        }
        self.position = version;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
