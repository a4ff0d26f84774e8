//! Shared watches of the host: one for each resource and representation, whatever the number of
//! tenants.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use kubeveil_proxy::{Call, Status};
use kubeveil_translate::{JsonFrames, Query};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::event::{Event, line};
use super::feed::{Entry, Feed, Queued};
use super::{Api, unreadable};
use crate::tenant::TenantName;

const OPEN_TIMEOUT: Duration = Duration::from_secs(75);
/// A watch that the host ends sooner than this is not opened again, which could spin.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::api) struct Hub(Mutex<HashMap<(String, HeaderValue), Weak<Source>>>);

/// A watch of the host. It runs while anyone follows it.
struct Source {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    feed: Mutex<Feed>,
    columns: OnceLock<Box<RawValue>>,
}

/// A client's wish for a watch that others may have too.
pub(super) struct Topic {
    /// With nothing that is this client's own.
    call: Call,
    wants_bookmarks: bool,
}

pub(super) struct Subscription {
    events: mpsc::UnboundedReceiver<Queued>,
    source: Arc<Source>,
}

impl Topic {
    /// `None` for a watch with a selector, or one that the host should get to refuse.
    pub(super) fn of(watch: &Call) -> Option<Self> {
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
    pub(super) fn has(&self, topic: &Topic) -> bool {
        running(&lock(&self.0), topic).is_some()
    }

    /// A tenant's events after a version. `None` if the shared watch is past it already.
    ///
    /// If there is no such watch, it starts at that version, which therefore must not lie in the
    /// future.
    pub(super) fn follow(
        &self,
        api: &Api,
        topic: &Topic,
        tenant: &TenantName,
        after: u64,
    ) -> Option<Subscription> {
        let mut sources = lock(&self.0);
        let (source, feed) = match running(&sources, topic) {
            Some(source) => (Some(source.clone()), source.state.clone()),
            None => (
                None,
                Arc::new(State {
                    feed: Mutex::new(Feed::starting_after(after)),
                    columns: OnceLock::new(),
                }),
            ),
        };
        // Before the task starts, so that even its first error is heard.
        let events = lock(&feed.feed).follow(tenant.as_str(), after, topic.wants_bookmarks)?;
        let source = source.unwrap_or_else(|| {
            let task = tokio::spawn(pump(api.clone(), topic.call.clone(), feed.clone(), after));
            let source = Arc::new(Source {
                state: feed,
                _task: AbortOnDropHandle::new(task),
            });
            sources.retain(|_, source| source.strong_count() > 0);
            sources.insert(topic.key(), Arc::downgrade(&source));
            source
        });
        Some(Subscription { events, source })
    }
}

impl Subscription {
    pub(super) async fn next(&mut self) -> Option<Bytes> {
        self.events.recv().await.map(|(json, _room)| json)
    }

    /// The columns, if this is a watch of Tables and has had an event.
    pub(super) fn columns(&self) -> Option<&RawValue> {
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

async fn pump(api: Api, mut call: Call, state: Arc<State>, mut position: u64) {
    let error = loop {
        let opened = Instant::now();
        call.request
            .query
            .set("resourceVersion", position.to_string());
        match relay(&api, &call, &state, &mut position).await {
            Ok(None) if opened.elapsed() >= SHORTEST_WATCH => {}
            Ok(error) => break error,
            Err(status) => {
                tracing::info!(url = call.request.url(), %status, "a shared watch has ended");
                break serde_json::to_string(&status)
                    .ok()
                    .map(|status| line("ERROR", &status).into());
            }
        }
    };
    lock(&state.feed).close(error.map(|json| (position, json)));
}

/// Returns when the host ends the watch, with its ERROR event if there was one.
async fn relay(
    api: &Api,
    call: &Call,
    state: &State,
    position: &mut u64,
) -> Result<Option<Bytes>, Status> {
    let timed_out = |_| Status::unavailable("timed out waiting for the host to start a watch");
    let response = timeout(OPEN_TIMEOUT, api.as_gateway().forward(call))
        .await
        .map_err(timed_out)??;
    let mut body = Status::check(response).await?.into_body();
    let (mut frames, mut events) = (JsonFrames::default(), Vec::new());
    while let Some(chunk) = body.try_next().await? {
        frames.feed(chunk, &mut events).map_err(unreadable)?;
        for json in events.drain(..) {
            // A copy, since a slice would keep the whole of a read buffer alive in the history.
            let json = Bytes::copy_from_slice(&json);
            let event = Event::parse(&json)?;
            if event.is_error() {
                return Ok(Some(json));
            }
            let version = event
                .position()
                .ok_or_else(|| unreadable("an event's version is not a number"))?;
            if let Some(columns) = event.columns() {
                state.columns.get_or_init(|| columns.to_owned());
            }
            match event
                .into_subject()?
                .map(|subject| TenantName::of_namespace(&subject.namespace))
            {
                None => lock(&state.feed).publish_bookmark(version, &json),
                Some(tenant) => lock(&state.feed).publish(Entry {
                    version,
                    tenant: tenant.map(|name| name.to_string()),
                    json,
                }),
            }
            *position = version;
        }
    }
    Ok(None)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
