use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::HeaderValue;
use http::header::ACCEPT;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{JsonFrames, Layout, Query, Verb};
use serde::Deserialize;
use serde_json::json;

use super::cursor::Cursor;
use super::event::Sieve;
use super::page::{Item, Page, type_members};
use super::reader::{PAGE_SIZE, Reader};
use super::{Api, Caller, Filter, check, to_virtual, unreadable};

/// Whole events in the host's names, each ending its line.
type Events = BoxStream<'static, Result<Bytes, Status>>;

/// `call` is in the host's names.
pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    mut call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let mut initial = stream::empty().boxed();
    // Left to itself, the host would start by sending every tenant's objects.
    if matches!(filter, Filter::InNamespaces(_)) && starts_with_state(&call.request.query) {
        let (reader, empty) =
            Reader::open(api, caller, list_for(&call), filter.clone(), Cursor::default()).await?;
        let query = &mut call.request.query;
        let ends_with_bookmark = query.flag("sendInitialEvents") && query.flag("allowWatchBookmarks");
        query.set("resourceVersion", reader.resource_version());
        // Kept, so that a host without streaming lists refuses, and the client falls back to a list.
        if query.flag("sendInitialEvents") {
            query.set("sendInitialEvents", "false");
        }
        initial = initial_events(reader, empty, ends_with_bookmark);
    }
    let (head, body) = check(caller, api.as_gateway().forward(&call).await?).await?.into_parts();
    let mut patcher =
        caller.translator.json_to_virtual(&call.request, Layout::of(&call.request, call.accepts_table()));
    let events = initial.chain(sifted(body, Sieve::new(filter)));
    let mut response = Response::from_parts(
        head,
        Body::from_stream(events.map(move |events| to_virtual(&mut patcher, events?))),
    );
    response.headers_mut().remove(http::header::CONTENT_LENGTH);
    Ok(response)
}

fn starts_with_state(query: &Query) -> bool {
    match query.get("sendInitialEvents") {
        Some(_) => query.flag("sendInitialEvents"),
        None => matches!(query.get("resourceVersion"), None | Some("0")),
    }
}

/// The list that shows the same objects, in the same form.
fn list_for(watch: &Call) -> Call {
    let mut list = watch.clone();
    list.request.verb = Verb::List;
    for parameter in ["sendInitialEvents", "allowWatchBookmarks", "timeoutSeconds", "timeout"] {
        list.request.query.remove(parameter);
    }
    let accept = watch.headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let accept = accept
        .replace("as=PartialObjectMetadata", "as=PartialObjectMetadataList")
        .replace(";stream=watch", "");
    list.headers.extend(HeaderValue::try_from(accept).ok().map(|accept| (ACCEPT, accept)));
    list
}

fn sifted(body: Body, sieve: Sieve) -> Events {
    let state = (body, sieve, JsonFrames::default());
    let events = stream::try_unfold(state, |(mut body, mut sieve, mut frames)| async move {
        let (mut events, mut kept) = (Vec::new(), Vec::new());
        while kept.is_empty() {
            let Some(chunk) = body.try_next().await? else {
                return frames.finish().map(|()| None).map_err(unreadable);
            };
            frames.feed(chunk, &mut events).map_err(unreadable)?;
            for event in events.drain(..) {
                if let Some(event) = sieve.pass(event)? {
                    kept.extend_from_slice(&event);
                    kept.push(b'\n');
                }
            }
        }
        Ok(Some((kept.into(), (body, sieve, frames))))
    });
    events.boxed()
}

fn initial_events(reader: Reader, empty: Page, ends_with_bookmark: bool) -> Events {
    let bookmark = ends_with_bookmark.then(|| Ok(bookmark(&empty, reader.resource_version()).into()));
    let added = stream::try_unfold((reader, empty, true), |(mut reader, empty, mut is_first)| async move {
        let Some(items) = reader.next(PAGE_SIZE).await? else { return Ok(None) };
        let mut events = String::new();
        for item in &items {
            events += &event("ADDED", &standalone(&empty, item, std::mem::take(&mut is_first))?);
        }
        Ok(Some((events.into(), (reader, empty, is_first))))
    });
    added.chain(stream::iter(bookmark)).boxed()
}

/// An item of a list, as a watch would carry it.
fn standalone(list: &Page, item: &Item, with_columns: bool) -> Result<String, Status> {
    #[derive(Deserialize)]
    struct Typed {
        kind: Option<serde::de::IgnoredAny>,
    }
    if list.is_table() {
        let version = super::filter::Metadata::of_row(item)?.resource_version;
        return Ok(format!("{}{item}]}}", list.opening(&json!({"resourceVersion": version}), with_columns)));
    }
    // The items of built-in lists do not say what they are.
    match (serde_json::from_str::<Typed>(item.get()).map_err(unreadable)?.kind, item.get().strip_prefix('{'))
    {
        (None, Some(members)) => Ok(format!("{{{},{members}", item_type(list))),
        _ => Ok(item.get().to_owned()),
    }
}

/// Informers wait for this before they start.
fn bookmark(list: &Page, version: &str) -> String {
    let metadata = json!({"resourceVersion": version, "annotations": {"k8s.io/initial-events-end": "true"}});
    let object = if list.is_table() {
        let partial = type_members(&list.api_version, "PartialObjectMetadata");
        let opening = list.opening(&json!({"resourceVersion": version}), true);
        format!(r#"{opening}{{"cells":[],"object":{{{partial},"metadata":{metadata}}}}}]}}"#)
    } else {
        format!(r#"{{{},"metadata":{metadata}}}"#, item_type(list))
    };
    event("BOOKMARK", &object)
}

fn item_type(list: &Page) -> String {
    type_members(&list.api_version, list.kind.strip_suffix("List").unwrap_or(&list.kind))
}

fn event(kind: &str, object: &str) -> String {
    // The host indents a list for curl, but a watch has one event on each line. No string holds a line break.
    format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", object.replace('\n', ""))
}
