//! A filtered watch. It follows the shared watch of its resource where it can. Where that is past
//! the client's version already, it has a watch of its own until it has caught up.

mod changes;
mod ending;
mod event;
mod feed;
mod framing;
mod hub;
mod initial;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use kubeveil_proxy::{Body, Budget, Call, Response, Status};
use kubeveil_translate::Query;
use tokio::sync::OwnedSemaphorePermit;

use self::changes::Changes;
pub use self::ending::end_watch;
use self::event::EventFilter;
use self::framing::{Frames, Patcher};
pub(crate) use self::hub::Hub;
use self::hub::{Subscription, Topic};
use crate::encoding::Encoding;
use crate::filter::Filter;
use crate::list::{Cursor, Envelope, Reader};
use crate::session::{Session, copy_warnings};

/// The longest that the API server gives a watch that names none.
const LONGEST_LIFETIME: Duration = Duration::from_secs(3600);

const QUICK_BYTES: usize = 64 << 10;

struct Watch {
    session: Session,
    /// `None` if it cannot be shared.
    sharing: Option<Box<Sharing>>,
    source: Source,
    /// Shared events pass it too, so that one test of ownership stands behind every event.
    filter: EventFilter,
    budget: Budget,
}

struct Sharing {
    hub: Arc<Hub>,
    topic: Topic,
}

enum Source {
    Own {
        body: Body,
        frames: Frames,
        /// Counts against the viewer's limit for as long as the host's watch is open.
        _permit: Option<OwnedSemaphorePermit>,
    },
    Shared(Subscription),
}

/// `call` is in the host's names.
pub(crate) async fn serve(
    session: Session,
    hub: Option<&Arc<Hub>>,
    mut call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let lifetime = lifetime(&call.request.query)?;
    if filter.is_always_empty() {
        return Box::pin(serve_empty(&session, &call, &filter, lifetime)).await;
    }
    let mut sharing = Sharing::of(hub, &call, &filter);
    // Before the host's watch opens, so that no change falls between the two.
    let resumed = version(&call.request.query).filter(|_| !starts_with_state(&call.request.query));
    let changes = Changes::of(&session, &call, &filter, resumed);

    let mut initial = stream::empty().boxed();
    let mut host_headers = HeaderMap::new();
    let mut may_share = sharing
        .as_ref()
        .is_some_and(|sharing| sharing.hub.has(&sharing.topic));
    // A shared watch starts only in an encoding that the host has been seen to answer in.
    let mut encoding = may_share.then(|| Encoding::asked_by(&call));
    if filter.is_namespaced() && starts_with_state(&call.request.query) {
        let (reader, envelope) = snapshot(&session, &call, &filter).await?;
        let query = &mut call.request.query;
        let ends_with_bookmark =
            query.flag("sendInitialEvents") && query.flag("allowWatchBookmarks");
        resume_after(query, reader.resource_version());
        host_headers = envelope.headers.clone();
        encoding = Some(envelope.encoding());
        initial = initial::events(reader, envelope, ends_with_bookmark);
        may_share = true;
    } else if sharing.is_some() && !may_share {
        // A shared watch that started in the future would serve nobody.
        let (present, envelope) = present_version(&session, &call, &filter).await?;
        may_share = version(&call.request.query) <= present;
        encoding = Some(envelope.encoding());
    }
    if encoding == Some(Encoding::Json) && Encoding::asked_by(&call) == Encoding::Protobuf {
        call.accept_only_json()?;
        sharing = Sharing::of(hub, &call, &filter);
    }

    let after = version(&call.request.query).filter(|_| may_share);
    let subscription = sharing
        .as_ref()
        .zip(after)
        .and_then(|(sharing, after)| sharing.follow(&session, after));
    let source = match subscription {
        Some(subscription) => Source::Shared(subscription),
        None => {
            let (source, headers) = Source::open_own(&session, &call).await?;
            if let Some(encoding) = encoding {
                encoding.expect_of(&headers)?;
            }
            host_headers = headers;
            source
        }
    };

    let encoding = encoding.unwrap_or_else(|| Encoding::of_response(&host_headers));
    let mut patcher = Patcher::new(encoding, session.viewer.translator(), &call, &filter);
    let watch = Watch {
        session,
        sharing,
        source,
        filter: EventFilter::new(filter, encoding),
        budget: call.budget().clone(),
    };
    let live = match changes {
        Some(changes) => changes.among(watch.into_stream().boxed()).left_stream(),
        None => watch.into_stream().right_stream(),
    };
    let events = initial.chain(live.take_until(tokio::time::sleep(lifetime)));
    let events = events.map(move |events| patcher.apply(events?));
    let mut response = encoding.watch_response(Body::from_stream(events));
    copy_warnings(&host_headers, &mut response);
    Ok(response)
}

/// The host checks the request and gives its version, and then nothing can happen.
async fn serve_empty(
    session: &Session,
    call: &Call,
    filter: &Filter,
    lifetime: Duration,
) -> Result<Response, Status> {
    let (reader, envelope) = snapshot(session, call, filter).await?;
    let query = &call.request.query;
    let ends_with_bookmark = query.flag("sendInitialEvents") && query.flag("allowWatchBookmarks");
    let silence = stream::pending().take_until(tokio::time::sleep(lifetime));
    let events = initial::events(reader, envelope, ends_with_bookmark).chain(silence);
    Ok(Body::from_stream(events).into_json_response())
}

impl Source {
    /// Opens a watch of the host for one client alone. Also returns the response's headers.
    async fn open_own(session: &Session, call: &Call) -> Result<(Self, HeaderMap), Status> {
        let permit = session.viewer.admit_unshared_watch()?;
        let response = session.as_overseer().forward(call).await?;
        let (head, body) = session.check(response).await?.into_parts();
        let source = Self::Own {
            body,
            frames: Frames::new(Encoding::of_response(&head.headers)),
            _permit: permit,
        };
        Ok((source, head.headers))
    }
}

impl Watch {
    fn into_stream(self) -> impl Stream<Item = Result<Bytes, Status>> {
        stream::try_unfold(self, |mut watch| async move {
            Ok(watch.next().await?.map(|events| (events, watch)))
        })
    }

    /// One or more events, or `None` at the end.
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let mut events = Vec::new();
        let mut passed = Vec::new();
        while passed.is_empty() {
            match &mut self.source {
                Source::Own { body, frames, .. } => match body.try_next().await? {
                    Some(chunk) => frames.feed(chunk, &mut events)?,
                    None => return frames.finish().map(|()| None),
                },
                Source::Shared(subscription) => {
                    let Some(event) = subscription.next().await else {
                        return Ok(None);
                    };
                    self.filter.offer_columns(subscription.columns());
                    events.push(event);
                }
            }
            for event in events.drain(..) {
                if let Some(event) = self.pass(event).await? {
                    framing::append(self.filter.encoding, &event, &mut passed);
                }
            }
            self.join_shared_watch();
        }
        Ok(Some(passed.into()))
    }

    /// A conversion parses the event, so that of a large one runs off the threads that serve.
    async fn pass(&mut self, event: Bytes) -> Result<Option<Bytes>, Status> {
        if event.len() <= QUICK_BYTES || !self.filter.converts() {
            return self.filter.pass(event);
        }
        let mut filter = self.filter.clone();
        let passed = self
            .budget
            .work(move || filter.pass(event).map(|passed| (filter, passed)));
        let (filter, passed) = Box::pin(passed).await??;
        self.filter = filter;
        Ok(passed)
    }

    /// Gives up a watch of its own once the shared one has all that comes after its last event.
    fn join_shared_watch(&mut self) {
        if matches!(self.source, Source::Own { .. })
            && let Some(sharing) = &self.sharing
            && let Some(position) = self.filter.position
            && let Some(subscription) = sharing.follow(&self.session, position)
        {
            self.source = Source::Shared(subscription);
        }
    }
}

impl Sharing {
    /// The hub sorts events by namespace, so only watches of namespaced resources can be shared.
    fn of(hub: Option<&Arc<Hub>>, watch: &Call, filter: &Filter) -> Option<Box<Self>> {
        let hub = hub.filter(|_| filter.is_namespaced())?.clone();
        let topic = Topic::of(watch)?;
        Some(Box::new(Self { hub, topic }))
    }

    fn follow(&self, session: &Session, after: u64) -> Option<Subscription> {
        self.hub.follow(session, &self.topic, after)
    }
}

async fn snapshot(
    session: &Session,
    watch: &Call,
    filter: &Filter,
) -> Result<(Reader, Envelope), Status> {
    Reader::open(
        session.clone(),
        initial::list_for(watch),
        filter.clone(),
        Cursor::default(),
    )
    .await
}

/// The version that the host has reached, and the envelope of a list like `watch`.
async fn present_version(
    session: &Session,
    watch: &Call,
    filter: &Filter,
) -> Result<(Option<u64>, Envelope), Status> {
    let mut latest = watch.clone();
    latest.request.query.remove("resourceVersion");
    let (reader, envelope) = snapshot(session, &latest, filter).await?;
    Ok((reader.resource_version().parse().ok(), envelope))
}

/// Has a watch start after `version`, with no initial events from the host.
fn resume_after(query: &mut Query, version: &str) {
    query.set("resourceVersion", version);
    if query.flag("sendInitialEvents") {
        query.set("sendInitialEvents", "false");
    }
}

fn starts_with_state(query: &Query) -> bool {
    match query.get("sendInitialEvents") {
        Some(_) => query.flag("sendInitialEvents"),
        None => matches!(query.get("resourceVersion"), None | Some("0")),
    }
}

/// The version after which the watch starts, if it names one.
fn version(query: &Query) -> Option<u64> {
    query
        .get("resourceVersion")?
        .parse()
        .ok()
        .filter(|version| *version != 0)
}

fn lifetime(query: &Query) -> Result<Duration, Status> {
    let seconds = query
        .get("timeoutSeconds")
        .map(str::parse::<u32>)
        .transpose();
    let seconds =
        seconds.map_err(|cause| Status::bad_request(format!("invalid timeoutSeconds: {cause}")))?;
    let asked = seconds
        .filter(|seconds| *seconds != 0)
        .map(|seconds| Duration::from_secs(seconds.into()));
    Ok(asked.unwrap_or(LONGEST_LIFETIME).min(LONGEST_LIFETIME))
}
