//! Adds an object that is not stored to the answer of a read. The read itself goes first, so that it
//! is authorized and checked as any other, and a tenant's own object of that name wins.

use http::StatusCode;
use http::header::{ACCEPT, CONTENT_LENGTH};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Query, Verb};
use serde_json::{Value, json};

use super::objects::{API_SERVICE, ApiAddress, Object, Shown};
use super::selectors::is_selected;
use super::splice;
use crate::api::caller::Caller;
use crate::api::engine::Engine;
use crate::api::services::Services;
use crate::host::resources::{ENDPOINT_SLICES, ENDPOINTS, SERVICES};

pub(super) async fn serve(
    services: &Services,
    engine: &Engine,
    caller: &Caller,
    call: &mut Call,
    shown: Shown,
) -> Result<Response, Status> {
    let mut in_json = call.clone();
    if in_json.accept_only_json().is_err()
        || !shows_the_start(call.request.verb, &call.request.query)
    {
        return engine.serve(caller, call).await;
    }
    if call.request.verb != Verb::Get {
        return among_others(services, engine, caller, in_json, shown).await;
    }
    let answer = engine.serve(caller, call).await;
    if answer.as_ref().map_or_else(Status::code, Response::status) != StatusCode::NOT_FOUND {
        return answer;
    }
    let object = object(services, caller, shown).await?;
    Ok(Body::json_response(
        StatusCode::OK,
        &standalone(&object, &in_json),
    ))
}

/// False for a later page, and for a watch that resumes.
fn shows_the_start(verb: Verb, query: &Query) -> bool {
    match (verb, query.get("sendInitialEvents")) {
        (Verb::Watch, Some(_)) => query.flag("sendInitialEvents"),
        (Verb::Watch, None) => matches!(query.get("resourceVersion"), None | Some("0")),
        _ => query.get("continue").is_none(),
    }
}

/// A list, or a watch that starts with the present state.
async fn among_others(
    services: &Services,
    engine: &Engine,
    caller: &Caller,
    mut call: Call,
    shown: Shown,
) -> Result<Response, Status> {
    let (object, has_own) = tokio::try_join!(
        object(services, caller, shown),
        has_own(services, caller, shown)
    )?;
    if has_own || !is_selected(&object.whole, &call.request.query) {
        return engine.serve(caller, &mut call).await;
    }
    // Zero would mean no limit, so a first page of one has two.
    let limit = call
        .request
        .query
        .get("limit")
        .and_then(|limit| limit.parse::<u64>().ok());
    if let Some(limit @ 2..) = limit {
        call.request.query.set("limit", (limit - 1).to_string());
    }

    let response = engine.serve(caller, &mut call).await?;
    if response.status() != StatusCode::OK {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let body = if call.request.verb == Verb::Watch {
        let event = json!({"type": "ADDED", "object": standalone(&object, &call)});
        splice::before(format!("{event}\n").into(), body)
    } else if is_asked_as(&call, "Table") {
        let row = object.row(call.request.query.get("includeObject"));
        splice::with_first(body, "rows", &row).await?
    } else {
        splice::with_first(body, "items", &standalone(&object, &call)).await?
    };
    Ok(Response::from_parts(head, body))
}

fn standalone(object: &Object, call: &Call) -> Value {
    if is_asked_as(call, "Table") {
        object.table(call.request.query.get("includeObject"))
    } else if is_asked_as(call, "PartialObjectMetadata") {
        object.partial()
    } else {
        object.whole.clone()
    }
}

/// Whether the client prefers this kind, or a list of it, to the object's own.
fn is_asked_as(call: &Call, kind: &str) -> bool {
    let accept = call
        .headers
        .get(ACCEPT)
        .and_then(|accept| accept.to_str().ok());
    let preferred = accept.and_then(|accept| accept.split(',').next());
    preferred.is_some_and(|preferred| preferred.contains(&format!("as={kind}")))
}

async fn object(services: &Services, caller: &Caller, shown: Shown) -> Result<Object, Status> {
    let address = match shown {
        Shown::Namespace(_) => ApiAddress::default(),
        _ => api_address(services, caller).await?,
    };
    Ok(Object::new(shown, &caller.tenant, &address))
}

/// The address in the environment of the tenant's pods: the gateway's, or else the host's.
async fn api_address(services: &Services, caller: &Caller) -> Result<ApiAddress, Status> {
    if let Some(service) = &services.pod_service
        && caller.tenant.spec().pod_view != Some(false)
        && let Some(ip) = service.cluster_ip()
    {
        return Ok(ApiAddress {
            ip,
            port: service.port(),
        });
    }
    let hosts = services
        .client
        .api(&SERVICES)
        .within("default")
        .get(API_SERVICE)
        .await?;
    let hosts = hosts.ok_or_else(|| Status::unavailable("the host has no Service kubernetes"))?;
    Ok(ApiAddress {
        ip: hosts.text("spec.clusterIP").into(),
        port: hosts["spec"]["ports"][0]["port"]
            .as_u64()
            .unwrap_or_default(),
    })
}

async fn has_own(services: &Services, caller: &Caller, shown: Shown) -> Result<bool, Status> {
    let resource = match shown {
        Shown::Service => SERVICES,
        Shown::Endpoints => ENDPOINTS,
        Shown::EndpointSlice => ENDPOINT_SLICES,
        Shown::Namespace(_) => return Ok(false),
    };
    let namespace = caller.tenant.name.namespace_prefix() + "default";
    let own = services
        .client
        .api(&resource)
        .within(&namespace)
        .get(API_SERVICE)
        .await?;
    Ok(own.is_some())
}
