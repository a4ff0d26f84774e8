//! A list that is put together from the host's, and streams as they do.

mod cursor;
mod held;
mod page;
mod reader;
mod seek;
mod sorted;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{ApiRequest, Layout};
use serde_json::{Value, json};

pub(crate) use self::cursor::{Cursor, Sealer, random_key};

pub(crate) use self::page::{Envelope, is_table, type_members};
pub(crate) use self::reader::Reader;
use self::sorted::SortedList;
use crate::encoding::Encoding;
use crate::filter::Filter;
use crate::session::{Session, copy_warnings, to_virtual};

/// Where the items come from.
enum Source {
    Streamed(Box<Reader>),
    Sorted(SortedList),
}

/// What follows a list's opening.
struct Rest {
    source: Source,
    sealer: Sealer,
    purpose: String,
    /// The list's metadata, if it comes after the items.
    late_metadata: Option<Value>,
    has_items: bool,
    is_closed: bool,
}

/// `call` is in the host's names.
pub(crate) async fn serve(
    session: Session,
    sealer: &Sealer,
    mut call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let limit = limit(&call.request)?;
    let purpose = purpose(&session, &call.request)?;
    let from = start(sealer, &purpose, &call.request, limit)?;
    let mut patcher = filter.patcher(session.viewer.translator(), &call.request, Layout::List);

    let (source, envelope, version) = if let Some(share) = filter.converting_share() {
        let (list, envelope) = SortedList::read(&session, &call, share, from, limit).await?;
        let version = list.resource_version.clone();
        (Source::Sorted(list), envelope, version)
    } else {
        let (mut reader, envelope) =
            Reader::open(session.clone(), call.clone(), filter.clone(), from).await?;
        reader.limit = limit;
        if envelope.encoding() == Encoding::Protobuf {
            let seal = |cursor: &Cursor| sealer.seal(&purpose, cursor);
            let translator = session.viewer.translator();
            if let Some(list) = held::respond(reader, &envelope, translator, &call, seal).await? {
                return Ok(list);
            }
            // JSON streams, and so needs no room.
            call.accept_only_json()?;
            return Box::pin(serve(session, sealer, call, filter)).await;
        }
        let version = reader.resource_version().to_owned();
        (Source::Streamed(reader.into()), envelope, version)
    };

    let metadata = if version.is_empty() {
        json!({})
    } else {
        json!({"resourceVersion": version})
    };
    // A page's token is known only at its end, so there the metadata comes last, as it does in
    // lists of custom resources.
    let opening = envelope.opening(limit.is_none().then_some(&metadata), true);
    let rest = Rest {
        source,
        sealer: sealer.clone(),
        purpose,
        late_metadata: limit.map(|_| metadata),
        has_items: false,
        is_closed: false,
    };
    let rest = stream::try_unfold(rest, |mut rest| async move {
        Ok::<_, Status>(rest.next().await?.map(|part| (part, rest)))
    });
    let parts = stream::iter([Ok(opening.into())]).chain(rest);
    let parts = parts.map(move |part| to_virtual(&mut patcher, part?));

    let mut response = Body::from_stream(parts).into_json_response();
    copy_warnings(&envelope.headers, &mut response);
    Ok(response)
}

impl Rest {
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        if self.is_closed {
            return Ok(None);
        }
        let items = match &mut self.source {
            Source::Streamed(reader) => reader.next().await?,
            Source::Sorted(list) => list.next().map(|item| vec![item]),
        };
        let Some(items) = items else {
            return self.close().map(Some);
        };
        let part = joined(&items, !self.has_items);
        self.has_items = true;
        Ok(Some(part.into()))
    }

    fn close(&mut self) -> Result<Bytes, Status> {
        self.is_closed = true;
        let Some(mut metadata) = self.late_metadata.take() else {
            return Ok("]}\n".into());
        };
        let cursor = match &self.source {
            Source::Streamed(reader) => reader.cursor(),
            Source::Sorted(list) => list.cursor.clone(),
        };
        if let Some(cursor) = cursor {
            metadata["continue"] = self.sealer.seal(&self.purpose, &cursor)?.into();
        }
        Ok(format!("],\"metadata\":{metadata}}}\n").into())
    }
}

/// What a continue token is bound to, so that it opens no other list.
fn purpose(session: &Session, request: &ApiRequest) -> Result<String, Status> {
    let set = match session.viewer.incarnation() {
        "" => session.default_namespace()?,
        incarnation => incarnation.to_owned(),
    };
    let resource = request
        .resource()
        .ok_or_else(crate::refusals::no_such_path)?;
    Ok(format!("{set}/{}/{}", resource.group, resource.plural))
}

fn limit(request: &ApiRequest) -> Result<Option<u64>, Status> {
    let limit = request
        .query
        .get("limit")
        .map(str::parse::<i64>)
        .transpose();
    let limit = limit.map_err(|cause| Status::bad_request(format!("invalid limit: {cause}")))?;
    // At this version the API server ignores the limit.
    let is_paged = request.query.get("resourceVersion") != Some("0")
        || request.query.get("continue").is_some();
    Ok(limit
        .filter(|limit| *limit > 0 && is_paged)
        .map(i64::unsigned_abs))
}

/// The latest version satisfies every request but one for an exact version.
fn start(
    sealer: &Sealer,
    purpose: &str,
    request: &ApiRequest,
    limit: Option<u64>,
) -> Result<Cursor, Status> {
    let token = request.query.get("continue");
    let version = request.query.get("resourceVersion");
    let matching = request.query.get("resourceVersionMatch");

    let invalid = |why: &str| {
        let message =
            format!(r#"ListOptions.meta.k8s.io "" is invalid: resourceVersionMatch: {why}"#);
        let status = Status::new(StatusCode::UNPROCESSABLE_ENTITY, message).about(
            "meta.k8s.io",
            "ListOptions",
            "",
        );
        Err(status.caused_by("resourceVersionMatch", why))
    };
    let exactly = |version: &str| {
        Ok(Cursor {
            resource_version: version.to_owned(),
            ..Cursor::default()
        })
    };

    match (token, version, matching) {
        (Some(_), _, Some(_)) => invalid("Forbidden: it is forbidden when continue is provided"),
        (Some(token), None | Some("0"), None) => sealer.open(purpose, token),
        (Some(_), ..) => Err(Status::bad_request(
            "specifying resource version is not allowed when using continue",
        )),
        (_, None, Some(_)) => {
            invalid("Forbidden: it is forbidden unless resourceVersion is provided")
        }
        (_, Some("0"), Some("Exact")) => {
            invalid(r#"Forbidden: "Exact" is forbidden for resourceVersion "0""#)
        }
        (_, Some(version), Some("Exact")) => exactly(version),
        // A limit is older than resourceVersionMatch, and has always meant an exact version.
        (_, Some(version), None) if limit.is_some() => exactly(version),
        (_, _, None | Some("NotOlderThan")) => Ok(Cursor::default()),
        (_, _, Some(other)) => invalid(&format!("Unsupported value: {other:?}")),
    }
}

fn joined(items: &[Bytes], is_first: bool) -> Vec<u8> {
    let mut json = Vec::with_capacity(items.iter().map(|item| item.len() + 1).sum());
    for (index, item) in items.iter().enumerate() {
        if index > 0 || !is_first {
            json.push(b',');
        }
        json.extend_from_slice(item);
    }
    json
}
