//! A filtered watch. It follows the shared watch of its resource where it can. Where that is past
//! the client's version already, it has a watch of its own until it has caught up.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{JsonFrames, Layout, Query};
use tokio::sync::OwnedSemaphorePermit;

use super::cursor::Cursor;
use super::event::Sieve;
use super::hub::{Subscription, Topic};
use super::page::Envelope;
use super::reader::Reader;
use super::{Api, Caller, Filter, check, initial, to_virtual, unreadable};
use crate::api::copy_warnings;
use crate::tenant::TenantName;

/// The longest that the API server gives a watch that names none.
const LONGEST_LIFETIME: Duration = Duration::from_secs(3600);

struct Watch {
    api: Api,
    tenant: TenantName,
    /// `None` if it cannot be shared.
    topic: Option<Box<Topic>>,
    source: Source,
    /// Shared events pass it too, so that one test of ownership stands behind every event.
    sieve: Sieve,
}

enum Source {
    Own {
        body: Body,
        frames: JsonFrames,
        _place: OwnedSemaphorePermit,
    },
    Shared(Subscription),
}

/// `call` is in the host's names.
pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    mut call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let lifetime = lifetime(&call.request.query)?;
    let is_namespaced = matches!(filter, Filter::InNamespaces(_));
    let topic = Topic::of(&call).filter(|_| is_namespaced).map(Box::new);
    let (mut initial, mut host_headers) = (stream::empty().boxed(), HeaderMap::new());
    let mut may_share = topic.as_ref().is_some_and(|topic| api.hub.has(topic));

    if is_namespaced && starts_with_state(&call.request.query) {
        let (reader, empty) = snapshot(api, caller, &call, &filter).await?;
        let query = &mut call.request.query;
        let ends_with_bookmark =
            query.flag("sendInitialEvents") && query.flag("allowWatchBookmarks");
        query.set("resourceVersion", reader.resource_version());
        if query.flag("sendInitialEvents") {
            query.set("sendInitialEvents", "false");
        }
        host_headers = empty.headers.clone();
        (initial, may_share) = (initial::events(reader, empty, ends_with_bookmark), true);
    } else if topic.is_some() && !may_share {
        // A shared watch that started in the future would serve nobody.
        let mut latest = call.clone();
        latest.request.query.remove("resourceVersion");
        let present = snapshot(api, caller, &latest, &filter)
            .await?
            .0
            .resource_version()
            .parse()
            .ok();
        may_share = version(&call.request.query) <= present;
    }

    let tenant = caller.tenant.name.clone();
    let shared = topic
        .as_ref()
        .zip(version(&call.request.query))
        .filter(|_| may_share);
    let source = match shared.and_then(|(topic, after)| api.hub.follow(api, topic, &tenant, after))
    {
        Some(subscription) => Source::Shared(subscription),
        None => {
            let _place = api
                .throttles
                .admit_unshared_watch(&api.directory, tenant.as_str())?;
            let (head, body) = check(caller, api.as_gateway().forward(&call).await?)
                .await?
                .into_parts();
            host_headers = head.headers;
            Source::Own {
                body,
                frames: JsonFrames::default(),
                _place,
            }
        }
    };
    let watch = Watch {
        api: api.clone(),
        tenant,
        topic,
        source,
        sieve: Sieve::new(filter),
    };
    let changes = stream::try_unfold(watch, |mut watch| async move {
        Ok(watch.next().await?.map(|events| (events, watch)))
    });

    let layout = Layout::of(&call.request, call.accepts_table());
    let mut patcher = caller.translator.json_to_virtual(&call.request, layout);
    let events = initial.chain(changes.take_until(tokio::time::sleep(lifetime)));
    let events = Body::from_stream(events.map(move |events| to_virtual(&mut patcher, events?)));
    let mut response = events.into_json_response();
    copy_warnings(&host_headers, response.headers_mut());
    Ok(response)
}

impl Watch {
    /// One or more lines, or `None` at the end.
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let (mut events, mut lines) = (Vec::new(), Vec::new());
        while lines.is_empty() {
            match &mut self.source {
                Source::Own { body, frames, .. } => match body.try_next().await? {
                    Some(chunk) => frames.feed(chunk, &mut events).map_err(unreadable)?,
                    None => return frames.finish().map(|()| None).map_err(unreadable),
                },
                Source::Shared(subscription) => {
                    let Some(event) = subscription.next().await else {
                        return Ok(None);
                    };
                    self.sieve.offer_columns(subscription.columns());
                    events.push(event);
                }
            }
            for event in events.drain(..) {
                if let Some(event) = self.sieve.pass(event)? {
                    lines.extend_from_slice(event.trim_ascii_end());
                    lines.push(b'\n');
                }
            }
            if let (Source::Own { .. }, Some(topic), Some(position)) =
                (&self.source, &self.topic, self.sieve.position)
                && let Some(subscription) =
                    self.api
                        .hub
                        .follow(&self.api, topic, &self.tenant, position)
            {
                self.source = Source::Shared(subscription);
            }
        }
        Ok(Some(lines.into()))
    }
}

async fn snapshot(
    api: &Api,
    caller: &Caller,
    watch: &Call,
    filter: &Filter,
) -> Result<(Reader, Envelope), Status> {
    Reader::open(
        api,
        caller,
        initial::list_for(watch),
        filter.clone(),
        Cursor::default(),
    )
    .await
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
