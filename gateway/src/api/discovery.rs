//! URLs that are not resources. Discovery shows only what a tenant can use, because some clients
//! list and watch all that they discover, and give up at the first refusal.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{CONTENT_LENGTH, ETAG, IF_NONE_MATCH};
use http::response::Parts;
use http::{HeaderValue, StatusCode};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status, Upstream};
use kubeveil_translate::Verb;
use serde_json::Value;

use super::caller::Caller;
use super::refusals;
use crate::model::rbac::Action;
use crate::model::schema::{Schema, Way};

/// The first segments of the paths that are passed on as they are.
const PASSED_ON: [&str; 7] = [
    "version",
    "openapi",
    "healthz",
    "livez",
    "readyz",
    "openid",
    ".well-known",
];

pub(super) async fn serve(
    host: &Upstream,
    caller: &Caller,
    call: &Call,
    path: &str,
) -> Result<Response, Status> {
    if !allows(call.request.verb.as_str(), path) {
        let user = &caller.user.name;
        let verb = call.method().as_str().to_ascii_lowercase();
        let message = format!("forbidden: User {user:?} cannot {verb} path {path:?}");
        return Err(Status::forbidden(message));
    }

    let segments: Vec<_> = path.split('/').skip(1).collect();
    let group = match segments[..] {
        ["apis", group, ..] if !caller.schema.has_group(group)? => {
            return Err(refusals::no_such_path());
        }
        ["apis", group, ..] => group,
        ["api" | "apis", ..] => "",
        _ => return caller.route(host).forward(call).await,
    };

    let mut call = call.clone();
    call.accept_only_json()?;
    let known_tag = call.headers.remove(IF_NONE_MATCH);
    let response = caller.route(host).forward(&call).await?;
    let (head, body) = Status::check(response).await?.into_parts();

    let mut document: Value = body.json().await?;
    narrow(&caller.schema, group, &mut document)?;
    Ok(respond(head, &document, known_tag.as_ref()))
}

/// The host's answer with `document` as its body, or 304 if the client has that document.
fn respond(mut head: Parts, document: &Value, known_tag: Option<&HeaderValue>) -> Response {
    let json = format!("{document}\n");
    head.headers.remove(CONTENT_LENGTH);

    // The host's tag would not change with our configuration.
    let hash = URL_SAFE_NO_PAD.encode(digest(&SHA256, json.as_bytes()));
    let tag = HeaderValue::try_from(format!("\"{hash}\"")).ok();
    if let Some(tag) = head.headers.remove(ETAG).and(tag) {
        let is_unchanged = known_tag == Some(&tag);
        head.headers.insert(ETAG, tag);
        if is_unchanged {
            head.status = StatusCode::NOT_MODIFIED;
            return Response::from_parts(head, Body::default());
        }
    }
    Response::from_parts(head, bytes::Bytes::from(json).into())
}

/// Whether tenants may use this path at all.
pub(super) fn allows(verb: &str, path: &str) -> bool {
    let first = path.split('/').nth(1).unwrap_or_default();
    verb == Verb::Get.as_str() && (PASSED_ON.contains(&first) || matches!(first, "api" | "apis"))
}

/// Removes from a discovery document what the tenant cannot use.
fn narrow(schema: &Schema, group: &str, document: &mut Value) -> Result<(), Status> {
    // These are the host's addresses, at which a client would bypass the gateway.
    if let Some(addresses) = document.get_mut("serverAddressByClientCIDRs") {
        *addresses = Value::Array(Vec::new());
    }

    match document.text("kind") {
        "APIVersions" | "APIGroup" => Ok(()),
        "APIGroupList" => retain(document, "groups", |listed| {
            schema.has_group(listed.text("name"))
        }),
        "APIResourceList" => retain(document, "resources", |resource| {
            let name = resource.text("name").to_owned();
            let (plural, subresource) = name
                .split_once('/')
                .map_or((&*name, None), |(plural, sub)| (plural, Some(sub)));
            keep_offered_verbs(schema, group, plural, subresource, resource)
        }),
        "APIGroupDiscoveryList" => retain(document, "items", |listed| {
            let group = listed.name().to_owned();
            retain(listed, "versions", |version| {
                retain(version, "resources", |resource| {
                    narrow_aggregated(schema, &group, resource)
                })?;
                Ok(!version.items("resources").is_empty())
            })?;
            Ok(!listed.items("versions").is_empty())
        }),
        other => Err(Status::bad_gateway(format!(
            "cannot filter a discovery document of the kind {other:?}"
        ))),
    }
}

fn narrow_aggregated(schema: &Schema, group: &str, resource: &mut Value) -> Result<bool, Status> {
    let plural = resource.text("resource").to_owned();
    retain(resource, "subresources", |subresource| {
        let name = subresource.text("subresource").to_owned();
        keep_offered_verbs(schema, group, &plural, Some(&name), subresource)
    })?;
    keep_offered_verbs(schema, group, &plural, None, resource)
}

/// Says whether any verb is left.
fn keep_offered_verbs(
    schema: &Schema,
    group: &str,
    plural: &str,
    subresource: Option<&str>,
    entry: &mut Value,
) -> Result<bool, Status> {
    // Only namespaced kinds can be shared, whatever the configuration names.
    let is_cluster_scoped = entry["namespaced"] == false || entry["scope"] == "Cluster";
    if is_cluster_scoped && schema.way(group, plural)? == Some(Way::Forwarded) {
        return Ok(false);
    }
    retain(entry, "verbs", |verb| {
        schema.offers(Action {
            verb: verb.as_str().unwrap_or_default(),
            group,
            plural,
            subresource,
            name: None,
        })
    })?;
    Ok(!entry.items("verbs").is_empty())
}

fn retain(
    object: &mut Value,
    key: &str,
    mut keep: impl FnMut(&mut Value) -> Result<bool, Status>,
) -> Result<(), Status> {
    let Some(Value::Array(elements)) = object.get_mut(key) else {
        return Ok(());
    };
    for mut element in std::mem::take(elements) {
        if keep(&mut element)? {
            elements.push(element);
        }
    }
    Ok(())
}
