//! Hands the host's review to a tenant's own webhook, in the tenant's names, and its answer back.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{ApiRequest, NameMap};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::names::Names;
use crate::directory::{Directory, TenantEntry};
use crate::guards::{Origin, origin};
use crate::model::admission::{OwnWebhook, Stage};
use crate::model::labels::GUARD_LABEL;
use crate::model::tenant::TenantName;
use crate::relay::{Failure, Passage, Relay, Verdict, Waiter};

/// Patching a larger object takes over a millisecond.
const QUICK_BYTES: usize = 64 << 10;

pub(crate) struct Relayer {
    pub(crate) directory: Directory,
    pub(crate) relay: Relay,
}

#[derive(Deserialize)]
struct Question<R> {
    request: R,
}

/// A request for the tenant's webhook.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    #[serde(flatten)]
    about: Value,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

impl Relayer {
    /// A failure is an HTTP error, so that the host goes by the webhook's `failurePolicy`.
    pub(super) async fn answer(
        &self,
        tenant: &TenantName,
        stage: Stage,
        id: &str,
        call: &Call,
    ) -> Result<Response, Status> {
        let invalid = |cause: serde_json::Error| {
            Status::bad_request(format!("not an AdmissionReview: {cause}"))
        };
        let members: Question<BTreeMap<String, &RawValue>> =
            serde_json::from_slice(call.body()).map_err(invalid)?;
        let mut members = members.request;
        let [object, old_object] = ["object", "oldObject"]
            .map(|key| members.remove(key).filter(|raw| raw.get() != "null"));
        let about: Value = serde_json::from_str(to_raw_value(&members).map_err(invalid)?.get())
            .map_err(invalid)?;

        let uid = about["uid"].clone();
        let asked = Asked {
            about,
            object,
            old_object,
        };
        let mut response =
            self.ask(tenant, stage, id, asked, call)
                .await
                .map_err(|Failure(why)| {
                    // Not a 5xx, which would be logged as a fault of the gateway's.
                    Status::new(StatusCode::FAILED_DEPENDENCY, why)
                })?;
        response["uid"] = uid;
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(Body::json_response(StatusCode::OK, &review))
    }

    /// Returns the review's `response`.
    async fn ask(
        &self,
        tenant: &TenantName,
        stage: Stage,
        id: &str,
        asked: Asked<'_>,
        call: &Call,
    ) -> Result<Value, Failure> {
        let unknown = || Failure::of("the gateway does not know this webhook yet, or any more");
        let webhooks = self.directory.webhooks(tenant, stage);
        let webhook = webhooks
            .iter()
            .find(|webhook| webhook.id == id)
            .ok_or_else(unknown)?;
        let tenant = self
            .directory
            .any_tenant(tenant.as_str())
            .ok_or_else(unknown)?;
        let Some(origin) = origin(&tenant, &asked.about) else {
            return Ok(json!({"allowed": true}));
        };
        let Some((names, request)) = asked.in_virtual_names(&tenant)? else {
            return Ok(json!({"allowed": true}));
        };

        let waiter = match origin {
            Origin::Tenant => Waiter::Client,
            Origin::Controller => Waiter::Controller,
        };
        let verdict = self
            .relay
            .review(
                &tenant,
                webhook,
                (request.about.text("uid"), &request),
                waiter,
            )
            .await;
        let verdict = match verdict {
            Err(failure) if tenant.object().sleep().is_some() => {
                return self
                    .while_asleep(&tenant, webhook, origin, &request, failure)
                    .await;
            }
            verdict => verdict?,
        };
        let mut response = json!({"allowed": verdict.denial.is_none()});
        if let Some(status) = &verdict.denial {
            response["status"] = json!({"message": status.text("message")});
        }
        // A controller would log warnings, and sleep or give up for some codes and reasons.
        if origin == Origin::Tenant {
            response.set("warnings", json!(verdict.warnings));
            response.set("status", verdict.denial.clone());
            if let Some(Value::String(group)) = response.at_mut("status.details.group") {
                *group = names
                    .translator
                    .names()
                    .api_group_to_host(group)
                    .into_owned();
            }
        }

        if verdict.has_patch() {
            let object = request.object.filter(|_| stage == Stage::Mutating);
            let object = object.ok_or_else(|| {
                Failure::of("it has sent a patch where there is nothing to mutate")
            })?;
            let is_quick = object.get().len() <= QUICK_BYTES;
            let job = move || patch_for_host(&names, &object, &verdict);
            let patch = if is_quick {
                job()?
            } else {
                call.budget().work(job).await.map_err(Failure::of)??
            };
            response["patch"] = STANDARD.encode(patch).into();
            response["patchType"] = "JSONPatch".into();
        }
        Ok(response)
    }

    /// The response in place of a webhook that has failed while its tenant sleeps or wakes.
    async fn while_asleep(
        &self,
        tenant: &TenantEntry,
        webhook: &OwnWebhook,
        origin: Origin,
        request: &Request,
        Failure(why): Failure,
    ) -> Result<Value, Failure> {
        let why = format!("{why}; the tenant has slept, and its webhooks may not be back yet");
        let is_pod =
            origin == Origin::Controller && request.about.text("resource.resource") == "pods";
        let Some(pod) = request.object.as_ref().filter(|_| is_pod) else {
            return Err(Failure(why));
        };
        let pod = serde_json::from_str(pod.get()).map_err(Failure::of)?;
        let all = Stage::BOTH
            .map(|stage| self.directory.webhooks(&tenant.name, stage))
            .concat();
        let namespace = request.about.text("namespace");
        match self
            .relay
            .passage(tenant, webhook, &all, namespace, &pod)
            .await
        {
            Passage::Admitted => Ok(json!({"allowed": true})),
            Passage::Deferred => Ok(json!({"allowed": false, "status": {"message": why}})),
            Passage::ByFailurePolicy => Err(Failure(why)),
        }
    }
}

/// A request as the host has sent it.
struct Asked<'a> {
    /// All but its objects.
    about: Value,
    object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
}

impl Asked<'_> {
    /// `None` if the request is about nothing that is the tenant's.
    fn in_virtual_names(self, tenant: &TenantEntry) -> Result<Option<(Names, Request)>, Failure> {
        let Self {
            mut about,
            object,
            old_object,
        } = self;
        let resources = tenant.resources();
        let map = resources.translator.names();
        for field in ["kind", "resource", "requestKind", "requestResource"] {
            if let Some(Value::String(group)) = about.at_mut(&format!("{field}.group")) {
                *group = map.api_group_to_virtual(group).into_owned();
            }
        }
        let group = about.text("resource.group");
        let plural = about.text("resource.resource");
        let is_had = resources
            .schema
            .way(group, plural)
            .map_err(Failure::of)?
            .is_some();
        let namespace = map
            .namespace_to_virtual(about.text("namespace"))
            .map(String::from);
        if !is_had
            || (namespace.is_none() && !resources.schema.is_own_group(group))
            || old_object.is_some_and(is_guard)
        {
            return Ok(None);
        }

        let root = if group.is_empty() {
            "/api".into()
        } else {
            format!("/apis/{group}")
        };
        let path = format!("{root}/v1/{plural}/name/{}", about.text("subResource"));
        let names = Names {
            translator: resources.translator.clone(),
            create: ApiRequest::parse("PUT", &path).map_err(Failure::of)?,
        };
        about.set("namespace", namespace);
        user_to_virtual(map, &mut about["userInfo"]);
        let request = Request {
            about,
            object: object.map(|raw| names.to_virtual(raw)).transpose()?,
            old_object: old_object.map(|raw| names.to_virtual(raw)).transpose()?,
        };
        Ok(Some((names, request)))
    }
}

fn is_guard(object: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Labelled {
        metadata: Labels,
    }
    #[derive(Deserialize)]
    struct Labels {
        name: String,
        labels: BTreeMap<String, String>,
    }

    serde_json::from_str(object.get()).is_ok_and(|Labelled { metadata }| {
        metadata.name.starts_with("kubeveil-") && metadata.labels.contains_key(GUARD_LABEL)
    })
}

/// The host's controllers keep their names, which are those of any cluster. Our own groups go.
fn user_to_virtual(names: &dyn NameMap, user: &mut Value) {
    let mapped = |name: &str| match names.subject_to_virtual(name) {
        Some(own) => Some(own.to_owned()),
        None if name.starts_with("kubeveil") => None,
        None => Some(names.text_to_virtual(name).into_owned()),
    };
    let mut groups = Vec::new();
    for group in user
        .items("groups")
        .iter()
        .filter_map(|group| mapped(group.as_str()?))
    {
        if !groups.contains(&group) {
            groups.push(group);
        }
    }
    user.set("username", mapped(user.text("username")));
    user.set("groups", groups);
}

/// A webhook's patch can name a part of what is only mapped whole. So it is applied here, and the
/// host gets the difference that it makes.
fn patch_for_host(names: &Names, object: &RawValue, verdict: &Verdict) -> Result<String, Failure> {
    let parse = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).map_err(Failure::of);
    let patched = to_raw_value(&verdict.apply(parse(object)?)?).map_err(Failure::of)?;
    let before = parse(&names.to_host(object)?)?;
    let after = parse(&names.to_host(&patched)?)?;
    Ok(json_patch::diff(&before, &after).to_string())
}
