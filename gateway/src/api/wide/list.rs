use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{ApiRequest, Layout};
use serde_json::json;

use super::cursor::Cursor;
use super::page::Item;
use super::reader::{PAGE_SIZE, Reader};
use super::{Api, Caller, Filter, to_virtual};

/// A page is held whole, since its token comes first. A server may always return fewer than were asked for.
const MAX_LIMIT: usize = 2000;

/// `call` is in the host's names.
pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: Call,
    filter: Filter,
) -> Result<Response, Status> {
    let (request, limit) = (call.request.clone(), limit(&call.request)?);
    let purpose = request
        .resource()
        .map(|resource| format!("{}/{}/{}", caller.tenant.uid, resource.group, resource.plural));
    let purpose = purpose.unwrap_or_default();
    let open = |from| Reader::open(api, caller, call.clone(), filter.clone(), from);
    let (mut reader, mut empty) = open(start(api, &purpose, &request)?).await?;
    if let Some(version) = request.query.get("resourceVersion")
        && let Ok(present) = reader.resource_version().parse::<u64>()
        && !version.parse().is_ok_and(|version: u64| version <= present)
    {
        // The host waits for a version that lies in the future, or says what is wrong with it.
        (reader, empty) = open(Cursor { resource_version: version.to_owned(), ..Cursor::default() }).await?;
    }

    let mut metadata = json!({});
    if !reader.resource_version().is_empty() {
        metadata["resourceVersion"] = reader.resource_version().into();
    }
    let pages = match limit {
        None => stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next(PAGE_SIZE).await?.map(|items| (items, reader)))
        })
        .boxed(),
        Some(limit) => {
            let mut items = Vec::new();
            while items.len() < limit
                && let Some(more) = reader.next(PAGE_SIZE.min(limit - items.len())).await?
            {
                items.extend(more);
            }
            if let Some(cursor) = reader.cursor() {
                metadata["continue"] = api.sealer.seal(&purpose, &cursor)?.into();
            }
            stream::iter([Ok::<_, Status>(items)]).boxed()
        }
    };

    let mut is_first = true;
    let parts = stream::iter([Ok(empty.opening(&metadata, true))])
        .chain(pages.map_ok(move |items| joined(&items, &mut is_first)))
        .chain(stream::iter([Ok("]}\n".to_owned())]));
    let mut patcher = caller.translator.json_to_virtual(&request, Layout::List);
    Ok(Body::from_stream(parts.map(move |part| to_virtual(&mut patcher, part?))).into_json_response())
}

fn limit(request: &ApiRequest) -> Result<Option<usize>, Status> {
    let limit = request.query.get("limit").map(str::parse::<i64>).transpose();
    let limit = limit.map_err(|cause| Status::bad_request(format!("invalid limit: {cause}")))?;
    // At this version the API server ignores the limit.
    let is_paged =
        request.query.get("resourceVersion") != Some("0") || request.query.get("continue").is_some();
    Ok(limit.filter(|limit| *limit > 0 && is_paged).map(|limit| limit.min(MAX_LIMIT as i64) as usize))
}

/// The latest version satisfies every request but one for an exact version.
fn start(api: &Api, purpose: &str, request: &ApiRequest) -> Result<Cursor, Status> {
    let version = request.query.get("resourceVersion").filter(|version| *version != "0");
    match (request.query.get("continue"), version) {
        (Some(_), Some(_)) => {
            Err(Status::bad_request("specifying resource version is not allowed when using continue"))
        }
        (Some(token), None) => api.sealer.open(purpose, token),
        (None, Some(version)) if request.query.get("resourceVersionMatch") == Some("Exact") => {
            Ok(Cursor { resource_version: version.to_owned(), ..Cursor::default() })
        }
        (None, _) => Ok(Cursor::default()),
    }
}

fn joined(items: &[Item], is_first: &mut bool) -> String {
    let mut json = String::with_capacity(items.iter().map(|item| item.get().len() + 1).sum());
    for item in items {
        json.extend([if std::mem::take(is_first) { "" } else { "," }, item.get()]);
    }
    json
}
