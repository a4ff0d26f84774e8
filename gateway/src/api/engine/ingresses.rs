//! Writes of Ingresses by a tenant that has IngressClasses of its own. The host does not know which of
//! them is the default, so it is filled in here. Every call goes to the host as the caller.

use k8s_pb::api::networking::v1::Ingress;
use k8s_pb::apimachinery::pkg::runtime::Unknown;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{BodyFormat, ClassKind, Resource, Verb};
use prost::Message;
use serde_json::{Value, json};

use super::authorized::get_of;
use super::parsing::{PROTOBUF_MAGIC, parse_body, room_to_parse, warn};
use crate::api::caller::Caller;
use crate::api::services::Services;
use crate::kinds::MAX_PARSED_BYTES;

const CLASS: &str = "spec.ingressClassName";
const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(super) fn is_write(verb: Verb, resource: &Resource) -> bool {
    matches!(verb, Verb::Create | Verb::Update | Verb::Patch)
        && resource.is("networking.k8s.io", "ingresses")
        && resource.subresource.is_none()
}

pub(super) async fn write(
    services: &Services,
    caller: &Caller,
    call: &mut Call,
) -> Result<Response, Status> {
    let route = caller.route(&services.upstream);
    let tenant = &caller.tenant;
    let classes = services.directory.classes();
    let is_apply = call.body_format()? == BodyFormat::Apply;
    let is_whole = call.request.verb != Verb::Patch || is_apply;
    if !is_whole || classes.count(ClassKind::Ingress, &tenant.name) == 0 {
        return route.forward(call).await;
    }
    let _room = room_to_parse(call, MAX_PARSED_BYTES).await?;
    let mut ingress = parse_body(call.body_format()?, call.body(), decode)?;
    if class_of(&ingress).is_empty()
        && let Some(default) = classes.default_for_ingresses(&tenant.name)
        && (call.request.verb == Verb::Create
            || (is_apply && is_new_or_of(route, call, &default).await))
    {
        ingress.set(CLASS, default);
        write_class(call, &ingress)?;
    }
    let mut response = route.forward(call).await?;
    let is_masked = |host: &&str| !host.is_empty() && !tenant.spec().allow.has_ingress_host(host);
    if response.status().is_success()
        && tenant.classes.owns(ClassKind::Ingress, class_of(&ingress))
        && let Some(host) = ingress
            .items("spec.rules")
            .iter()
            .map(|rule| rule.text("host"))
            .find(is_masked)
    {
        let warning = format!(
            "only your own controller sees the host {host}, and the cluster makes no DNS record for it: it is \
             not in spec.allow.ingressHosts of the Tenant"
        );
        warn(&mut response, &warning);
    }
    Ok(response)
}

fn class_of(ingress: &Value) -> &str {
    match ingress.text(CLASS) {
        "" => ingress.annotation(CLASS_ANNOTATION),
        class => class,
    }
}

/// The applier comes to own the field that is filled in, so its next apply must have it too.
async fn is_new_or_of(route: Route<'_>, call: &Call, class: &str) -> bool {
    let name = call
        .request
        .resource()
        .and_then(|resource| resource.name.as_deref());
    match route
        .json::<Value>(&get_of(call, name.unwrap_or_default()))
        .await
    {
        Ok(old) => old.text(CLASS) == class,
        Err(status) => status.code() == http::StatusCode::NOT_FOUND,
    }
}

/// Only the fields that are read here.
fn decode(message: &[u8]) -> Option<Value> {
    let ingress = Ingress::decode(message).ok()?;
    let spec = ingress.spec.unwrap_or_default();
    let rules = spec.rules.iter().map(|rule| json!({"host": rule.host}));
    Some(json!({
        "metadata": {"annotations": ingress.metadata.unwrap_or_default().annotations},
        "spec": {"ingressClassName": spec.ingress_class_name, "rules": Value::from_iter(rules)},
    }))
}

fn write_class(call: &mut Call, ingress: &Value) -> Result<(), Status> {
    let format = call.body_format()?;
    if format != BodyFormat::Protobuf {
        call.set_body(format, ingress.to_string().into());
        return Ok(());
    }
    let damaged = |cause: prost::DecodeError| Status::bad_request(cause.to_string());
    let mut envelope = Unknown::decode(&call.body()[PROTOBUF_MAGIC.len()..]).map_err(damaged)?;
    let mut message = Ingress::decode(envelope.raw()).map_err(damaged)?;
    message.spec.get_or_insert_default().ingress_class_name = Some(ingress.text(CLASS).into());
    envelope.raw = Some(message.encode_to_vec());
    call.set_body(
        format,
        [PROTOBUF_MAGIC, &envelope.encode_to_vec()].concat().into(),
    );
    Ok(())
}
