//! The events with which a watch starts, made from a list. Left to itself, the host would start by
//! sending every tenant's objects.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderValue;
use http::header::ACCEPT;
use kubeveil_proxy::{Call, Status};
use kubeveil_translate::Verb;
use serde::Deserialize;
use serde_json::json;

use super::event::{Events, line};
use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::filter::Metadata;
use crate::list::{Envelope, Reader, type_members};
use crate::protobuf::Type;

const END_ANNOTATION: &str = "k8s.io/initial-events-end";

/// The list that shows the same objects, in the same form.
pub(crate) fn list_for(watch: &Call) -> Call {
    let mut list = watch.clone();
    list.request.verb = Verb::List;
    for parameter in [
        "sendInitialEvents",
        "allowWatchBookmarks",
        "timeoutSeconds",
        "timeout",
    ] {
        list.request.query.remove(parameter);
    }
    let accept = watch
        .headers
        .get(ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .unwrap_or_default();
    let accept = accept
        .replace("as=PartialObjectMetadata", "as=PartialObjectMetadataList")
        .replace(";stream=watch", "");
    if let Ok(accept) = HeaderValue::try_from(accept) {
        list.headers.insert(ACCEPT, accept);
    }
    list
}

pub(crate) fn events(reader: Reader, empty: Envelope, ends_with_bookmark: bool) -> Events {
    let bookmark =
        ends_with_bookmark.then(|| Ok(bookmark(&empty, reader.resource_version()).into()));
    let present = stream::try_unfold(
        (reader, empty, true),
        |(mut reader, empty, mut is_first)| async move {
            let Some(items) = reader.next().await? else {
                return Ok(None);
            };
            let mut events = Vec::new();
            for item in items {
                events.extend(added(&empty, item, std::mem::take(&mut is_first))?);
            }
            Ok(Some((events.into(), (reader, empty, is_first))))
        },
    );
    present.chain(stream::iter(bookmark)).boxed()
}

fn added(list: &Envelope, item: Bytes, with_columns: bool) -> Result<Vec<u8>, Status> {
    if list.encoding() == Encoding::Protobuf {
        return Ok(protobuf_item_type(list).event("ADDED", item));
    }
    let item = str::from_utf8(&item).map_err(unreadable)?;
    Ok(line("ADDED", &standalone(list, item, with_columns)?).into())
}

/// An item of a list, as a watch would carry it.
pub(super) fn standalone(
    list: &Envelope,
    item: &str,
    with_columns: bool,
) -> Result<String, Status> {
    #[derive(Deserialize)]
    struct Typed {
        kind: Option<serde::de::IgnoredAny>,
    }
    if list.is_table() {
        let version = Metadata::of_row(item.as_bytes())?.resource_version;
        return Ok(format!(
            "{}{item}]}}",
            list.opening(Some(&json!({"resourceVersion": version})), with_columns)
        ));
    }
    // The items of built-in lists do not say what they are.
    match (
        serde_json::from_str::<Typed>(item)
            .map_err(unreadable)?
            .kind,
        item.strip_prefix('{'),
    ) {
        (None, Some(members)) => Ok(format!("{{{},{members}", item_type(list))),
        _ => Ok(item.to_owned()),
    }
}

/// Informers wait for this before they start.
fn bookmark(list: &Envelope, version: &str) -> Vec<u8> {
    if list.encoding() == Encoding::Protobuf {
        return protobuf_item_type(list).bookmark(version, END_ANNOTATION);
    }
    let metadata = json!({"resourceVersion": version, "annotations": {END_ANNOTATION: "true"}});
    let object = if list.is_table() {
        let partial = type_members(&list.api_version, "PartialObjectMetadata");
        let opening = list.opening(Some(&json!({"resourceVersion": version})), true);
        format!(r#"{opening}{{"cells":[],"object":{{{partial},"metadata":{metadata}}}}}]}}"#)
    } else {
        format!(r#"{{{},"metadata":{metadata}}}"#, item_type(list))
    };
    line("BOOKMARK", &object).into()
}

fn item_type(list: &Envelope) -> String {
    type_members(&list.api_version, list.item_kind())
}

fn protobuf_item_type(list: &Envelope) -> Type {
    Type {
        api_version: list.api_version.clone(),
        kind: list.item_kind().to_owned(),
    }
}
