//! Warns the writer of a workload whose pods will be refused. The host would say so only later, in
//! an Event of another object. Every call goes to the host as the caller.

use std::time::Duration;

use http::header::WARNING;
use http::{Method, StatusCode};
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{Resource, Verb};
use kubeveil_view::refusals::is_from_rbac;
use serde_json::Value;
use tokio::time::timeout;

use super::authorized::is_dry_run;
use super::parsing::{is_json, room_for, warn};
use crate::kinds::MAX_PARSED_BYTES;
use crate::model::workload::{PODS_REFUSED, cause_of, is_workload, trial_pod};
use crate::quota::amount;

/// The write has been made, so its answer must not wait for a slow webhook of pods.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn is_write(verb: Verb, resource: &Resource) -> bool {
    matches!(verb, Verb::Create | Verb::Update | Verb::Patch)
        && resource.subresource.is_none()
        && is_workload(&resource.group, &resource.plural)
}

/// Controllers speak protobuf and nobody reads their warnings, so only an answer in JSON is tried.
pub(super) async fn write(route: Route<'_>, call: &Call) -> Result<Response, Status> {
    let response = route.forward(call).await?;

    if !response.status().is_success() || !is_json(&response) {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.bytes().await?;
    let cause = timeout(PATIENCE, refusal(route, call, &body)).await;
    let mut response = Response::from_parts(head, body.into());
    if let Ok(Some(cause)) = cause
        && !is_told(&response, &cause)
    {
        warn(&mut response, &format!("{PODS_REFUSED}{cause}"));
    }
    Ok(response)
}

/// Why the host refuses a dry run of the workload's pod, if it does so for every caller.
async fn refusal(route: Route<'_>, call: &Call, written: &[u8]) -> Option<String> {
    if written.len() > MAX_PARSED_BYTES {
        return None;
    }
    let _room = room_for(call, written).ok()?;
    let workload: Value = serde_json::from_slice(written).ok()?;
    let is_unchanged =
        workload.at("status.observedGeneration") == workload.at("metadata.generation");
    if (is_unchanged && !is_dry_run(call)) || workload.is_terminating() {
        return None;
    }
    let url = format!(
        "/api/v1/namespaces/{}/pods?dryRun=All",
        workload.namespace()
    );
    let mut trial = Call::new(Method::POST, &url).ok()?.in_trace_of(call);
    trial.set_json(&trial_pod(&workload)?).ok()?;
    let answer = route.forward(&trial).await.ok()?;
    let is_refused = answer.status() == StatusCode::FORBIDDEN;
    let body = answer.into_body().bytes().await.ok()?;
    if !is_refused || is_from_rbac(&body) {
        return None;
    }
    let status: Value = serde_json::from_slice(&body).ok()?;
    let cause = cause_of(status.text("message"));
    // The workload's own pods may be what has filled a quota.
    let is_first = is_dry_run(call) && workload.resource_version().is_empty();
    let may_pass = cause.contains("error looking up service account")
        || cause.contains("status unknown for quota")
        || (cause.contains("exceeded quota") && !is_first && !never_fits(cause));
    (!may_pass).then(|| cause.into())
}

/// Whether a quota's refusal says that one pod asks for more than the whole limit.
fn never_fits(cause: &str) -> bool {
    let amounts = |heading: &str| {
        let list = cause
            .split_once(heading)
            .and_then(|(_, rest)| rest.split(' ').next());
        let pairs = list
            .unwrap_or_default()
            .split(',')
            .filter_map(|pair| pair.split_once('='));
        Vec::from_iter(
            pairs.filter_map(|(name, text)| Some((name, amount::parse(&text.into()).ok()?))),
        )
    };
    let limits = amounts("limited: ");
    amounts("requested: ").iter().any(|(name, wanted)| {
        limits
            .iter()
            .any(|(limited, most)| limited == name && wanted > most)
    })
}

/// Pod Security warns of workloads by itself.
fn is_told(response: &Response, cause: &str) -> bool {
    let mut warnings = response
        .headers()
        .get_all(WARNING)
        .iter()
        .filter_map(|warning| warning.to_str().ok());
    cause.starts_with("violates PodSecurity")
        && warnings.any(|warning| warning.contains("would violate PodSecurity"))
}
