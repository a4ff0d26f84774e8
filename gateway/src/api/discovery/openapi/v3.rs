//! OpenAPI v3: an index, and a document for each version of each group.
//!
//! The index names each document by a hash, under which clients keep it for good. Ours is the host's,
//! followed by whatever else decides what the tenant gets.

use std::collections::BTreeMap;

use http::header::{CACHE_CONTROL, ETAG, EXPIRES, LOCATION};
use http::{HeaderValue, StatusCode};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Route, Status};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::renaming::Renaming;
use super::selection::Selection;
use super::{json, unreadable};
use crate::api::caller::Caller;
use crate::api::discovery::audience::{Audience, Group};
use crate::api::discovery::caching::{for_whole, respond, tag_of, unquoted};

/// As it came, as it is being edited, and as it goes.
const COPIES: usize = 3;

type Members = BTreeMap<String, Box<RawValue>>;

pub(super) async fn index(
    route: Route<'_>,
    caller: &Caller,
    call: &Call,
) -> Result<Response, Status> {
    let response = route.forward(&for_whole(call, &["openapi", "v3"])).await?;
    let (head, body) = Status::check(response).await?.into_parts();
    let listed: Value = body.json().await?;

    let audience = Audience::of(caller);
    let mut paths = Map::new();
    for (path, entry) in listed["paths"].as_object().into_iter().flatten() {
        let mut segments = path.split('/');
        let (Some("apis"), Some(group)) = (segments.next(), segments.next()) else {
            paths.insert(path.clone(), entry.clone());
            continue;
        };
        if audience.sees(group, segments.next().unwrap_or_default())? != Group::Hidden {
            let url = entry
                .text("serverRelativeURL")
                .replacen(&audience.prefix, "", 1)
                + &hash_suffix(&audience, group);
            paths.insert(
                path.replacen(&audience.prefix, "", 1),
                json!({"serverRelativeURL": url}),
            );
        }
    }
    let document = json!({"paths": paths}).to_string();
    let tag = tag_of(document.as_bytes());
    Ok(respond(call, head, document.into(), &tag))
}

/// `name` is the tenant's for the group.
pub(super) async fn group(
    route: Route<'_>,
    caller: &Caller,
    call: &Call,
    name: &str,
    version: Option<&str>,
) -> Result<Response, Status> {
    let audience = Audience::of(caller);
    let on_host = audience.group_to_host(name, version.unwrap_or_default())?;
    let group = audience.sees(&on_host, "")?;
    if group == Group::Kubernetes {
        return route.forward(call).await;
    }

    let segments = Vec::from_iter(
        ["openapi", "v3", "apis", &on_host]
            .into_iter()
            .chain(version),
    );
    let mut whole = for_whole(call, &segments);
    whole.request.query.remove("hash");
    whole.accept_only_json()?;
    let (mut head, body) = Status::check(route.forward(&whole).await?)
        .await?
        .into_parts();
    let hash = format!(
        "{}{}",
        unquoted(head.headers.get(ETAG)),
        hash_suffix(&audience, &on_host)
    );
    match call.request.query.get("hash") {
        Some(asked) if asked != hash => return moved(call, &hash),
        Some(_) => {
            head.headers.remove(EXPIRES);
            head.headers.insert(
                CACHE_CONTROL,
                HeaderValue::from_static("private, immutable, max-age=31536000"),
            );
        }
        None => {}
    }

    let body = body.bytes().await?;
    let room = call.budget().charge(COPIES * body.len())?;
    let renaming = matches!(group, Group::Own(_)).then(|| Renaming::new(&audience, name));
    let edit = move || match renaming {
        Some(renaming) => Ok(renaming.apply(&body)),
        None => shared_part(audience, &body),
    };
    let document = call.budget().work(edit).await??;
    Ok(respond(call, head, room.attach(document.into()), &hash))
}

/// Which of a group's resources are shared decides what its documents show.
fn hash_suffix(audience: &Audience, host_group: &str) -> String {
    let shared = audience
        .schema()
        .shared()
        .iter()
        .filter(|shared| shared.group == host_group);
    let plurals = Vec::from_iter(shared.map(|shared| &*shared.plural));
    if audience
        .sees(host_group, "")
        .is_ok_and(|group| group == Group::Shared)
    {
        tag_of(plurals.join(",").as_bytes())
    } else {
        String::new()
    }
}

/// As the host answers for a hash that is out of date.
fn moved(call: &Call, hash: &str) -> Result<Response, Status> {
    let mut current = call.request.clone();
    current.query.set("hash", hash);
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::MOVED_PERMANENTLY;
    response
        .headers_mut()
        .insert(LOCATION, current.url().try_into().map_err(unreadable)?);
    Ok(response)
}

/// A document without the resources that the host keeps to itself.
fn shared_part(audience: Audience, document: &[u8]) -> Result<Vec<u8>, Status> {
    let members_of = |parent: &Members, key: &str| {
        parent.get(key).map_or(Ok(Members::new()), |raw| {
            serde_json::from_str(raw.get()).map_err(unreadable)
        })
    };
    let mut document: Members = serde_json::from_slice(document).map_err(unreadable)?;
    let mut components = members_of(&document, "components")?;

    let mut selection = Selection::new(audience.clone());
    for (name, path) in members_of(&document, "paths")? {
        selection.offer_path(&name, &json::member(&name, &path))?;
    }
    for (name, schema) in members_of(&components, "schemas")? {
        selection.offer_schema(&name, &json::member(&name, &schema))?;
    }
    let [paths, schemas] = selection
        .finish(|encoded| json::references(encoded, "\"#/components/schemas/"))
        .map(|entries| {
            serde_json::from_slice(&json::object_of(&audience, &entries)).map_err(unreadable)
        });

    components.insert("schemas".into(), schemas?);
    document.insert(
        "components".into(),
        to_raw_value(&components).map_err(unreadable)?,
    );
    document.insert("paths".into(), paths?);
    serde_json::to_vec(&document).map_err(unreadable)
}
