use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{ApiRequest, Layout};
use serde_json::json;

use super::cursor::Cursor;
use super::reader::Reader;
use super::{Api, Caller, Filter, to_virtual};
use crate::api::copy_warnings;

/// `call` is in the host's names.
pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let (request, limit) = (call.request.clone(), limit(&call.request)?);
    let purpose = request.resource().map(|resource| {
        format!(
            "{}/{}/{}",
            caller.tenant.uid, resource.group, resource.plural
        )
    });
    let purpose = purpose.unwrap_or_default();
    let (mut reader, empty) = Reader::open(
        api,
        caller,
        call,
        filter,
        start(api, &purpose, &request, limit)?,
    )
    .await?;

    let mut metadata = json!({});
    if !reader.resource_version().is_empty() {
        metadata["resourceVersion"] = reader.resource_version().into();
    }
    reader.limit = limit;
    // A page's token is known only at its end, so there the metadata comes last, as in lists of
    // custom resources.
    let opening = empty.opening(limit.is_none().then_some(&metadata), true);
    let state = Some((reader, api.clone(), purpose, metadata, true));
    let rest = stream::try_unfold(state, move |state| async move {
        let Some((mut reader, api, purpose, mut metadata, is_first)) = state else {
            return Ok::<_, Status>(None);
        };
        if let Some(items) = reader.next().await? {
            return Ok(Some((
                joined(&items, is_first),
                Some((reader, api, purpose, metadata, false)),
            )));
        }
        if let Some(cursor) = reader.cursor() {
            metadata["continue"] = api.sealer.seal(&purpose, &cursor)?.into();
        }
        let closing = if limit.is_some() {
            format!("],\"metadata\":{metadata}}}\n")
        } else {
            "]}\n".to_owned()
        };
        Ok(Some((closing.into_bytes(), None)))
    });
    let parts = stream::iter([Ok(opening.into_bytes())]).chain(rest);
    let mut patcher = caller.translator.json_to_virtual(&request, Layout::List);
    let mut response = Body::from_stream(parts.map(move |part| to_virtual(&mut patcher, part?)))
        .into_json_response();
    copy_warnings(&empty.headers, response.headers_mut());
    Ok(response)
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
    api: &Api,
    purpose: &str,
    request: &ApiRequest,
    limit: Option<u64>,
) -> Result<Cursor, Status> {
    let [token, version, matching] =
        ["continue", "resourceVersion", "resourceVersionMatch"].map(|name| request.query.get(name));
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
        (Some(token), None | Some("0"), None) => api.sealer.open(purpose, token),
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
        json.extend((index > 0 || !is_first).then_some(b','));
        json.extend_from_slice(item);
    }
    json
}
