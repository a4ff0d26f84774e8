//! Converts the objects of tenants' kinds between their versions, for the host.
//!
//! The hidden version is the gateway's own: an object has its stored shape there, and a note of the
//! version that the shape belongs to. Every other conversion is the tenant's webhook's. Objects are
//! never parsed below their top level, since one that could not be would hold up the host.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use kubeveil_proxy::{Body, Response, Status};
use kubeveil_translate::ApiRequest;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::names::Names;
use crate::directory::Directory;
use crate::model::api_groups::{HIDDEN_VERSION, owner_of_definition};
use crate::relay::{Failure, Relay, Waiter};

/// In the hidden version, the member that holds the `apiVersion` of the object's shape.
const NOTE: &str = "kubeveil.dev/apiVersion";
const API_VERSION: &str = "apiVersion";

/// The host would wait 30 s, with one of the garbage collector's workers.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long this replica may take to learn of a CRD that the host serves.
const CATCH_UP: Duration = Duration::from_secs(3);

type Object = BTreeMap<String, Box<RawValue>>;

pub(crate) struct Converter {
    pub(crate) directory: Directory,
    pub(crate) relay: Relay,
}

#[derive(Deserialize)]
struct Question {
    request: Request,
}

#[derive(Deserialize, Serialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    objects: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Answer {
    response: Verdict,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict {
    uid: String,
    converted_objects: Option<Vec<Box<RawValue>>>,
    result: Outcome,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Outcome {
    status: String,
    message: String,
}

/// Holds raw objects, which a `serde_json::Value` would parse.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a Request>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response: Option<Verdict>,
}

impl Converter {
    /// `crd` is the host's name for the CRD whose path the host has called.
    pub(super) async fn answer(&self, crd: &str, body: &[u8]) -> Result<Response, Status> {
        let Question { request } = serde_json::from_slice(body)
            .map_err(|cause| Status::bad_request(format!("not a ConversionReview: {cause}")))?;
        let (converted, status, message) = match self.convert(crd, &request).await {
            Ok(converted) => (Some(converted), "Success", String::new()),
            Err(Failure(why)) => (None, "Failure", why),
        };
        let verdict = Verdict {
            uid: request.uid,
            converted_objects: converted,
            result: Outcome {
                status: status.into(),
                message,
            },
        };
        let review = Review {
            response: Some(verdict),
            ..Review::of("v1")
        };
        Ok(Body::json_response(StatusCode::OK, &review))
    }

    async fn convert(&self, crd: &str, request: &Request) -> Result<Vec<Box<RawValue>>, Failure> {
        let mut converted = Vec::new();
        let mut for_tenant = Vec::new();
        for (position, raw) in request.objects.iter().enumerate() {
            let mut object: Object = serde_json::from_str(raw.get()).map_err(Failure::of)?;
            if is_hidden(&version_of(&object)) {
                let noted = object
                    .remove(NOTE)
                    .map_or_else(|| to_raw_value(&request.desired), Ok);
                object.insert(API_VERSION.into(), noted.map_err(Failure::of)?);
            }
            if is_hidden(&request.desired) {
                let desired = to_raw_value(&request.desired).map_err(Failure::of)?;
                let shape = object.insert(API_VERSION.into(), desired);
                object.extend(shape.map(|shape| (NOTE.into(), shape)));
            } else if version_of(&object) != request.desired {
                for_tenant.push(position);
            }
            converted.push(to_raw_value(&object).map_err(Failure::of)?);
        }

        if !for_tenant.is_empty() {
            let objects = for_tenant
                .iter()
                .map(|position| &*converted[*position])
                .collect();
            let answers = self.ask_tenant(crd, request, objects).await?;
            for (position, answer) in for_tenant.into_iter().zip(answers) {
                converted[position] = answer;
            }
        }
        Ok(converted)
    }

    async fn ask_tenant(
        &self,
        crd: &str,
        request: &Request,
        objects: Vec<&RawValue>,
    ) -> Result<Vec<Box<RawValue>>, Failure> {
        self.directory
            .await_definition(crd, CATCH_UP, |seen| {
                seen.is_some_and(|seen| seen.conversion.is_some())
            })
            .await;
        let tenant =
            owner_of_definition(crd).and_then(|name| self.directory.any_tenant(name.as_str()));
        let gone = || Failure("the CRD has no complete conversion webhook".into());
        let (tenant, definition) = tenant
            .zip(self.directory.definition(crd))
            .ok_or_else(gone)?;
        let conversion = definition.conversion.as_ref().ok_or_else(gone)?;
        let target = conversion.target.as_ref().ok_or_else(gone)?;

        let version = request.desired.rsplit('/').next().unwrap_or_default();
        let desired = format!("{}/{version}", definition.group);
        let names = Names {
            translator: tenant.resources().translator.clone(),
            create: ApiRequest::parse("POST", &format!("/apis/{desired}/{}", definition.plural))
                .map_err(Failure::of)?,
        };
        let asked = Request {
            uid: request.uid.clone(),
            desired,
            objects: objects
                .iter()
                .map(|object| names.to_virtual(object))
                .collect::<Result<_, _>>()?,
        };
        let review = Review {
            request: Some(&asked),
            ..Review::of(conversion.review_version)
        };
        let body = serde_json::to_vec(&review).map_err(Failure::of)?;
        let answer = self
            .relay
            .call(&tenant, target, body.into(), Waiter::Client, PATIENCE)
            .await?;

        let Answer { response } = serde_json::from_slice(&answer).map_err(Failure::of)?;
        if response.result.status != "Success" {
            return Err(Failure(response.result.message));
        }
        let converted = response.converted_objects.unwrap_or_default();
        if response.uid != request.uid || converted.len() != objects.len() {
            return Err(Failure(
                "its answer is not for the objects that it was given".into(),
            ));
        }
        converted
            .iter()
            .map(|object| names.to_host(object))
            .collect()
    }
}

impl Review<'_> {
    fn of(version: &str) -> Self {
        Self {
            api_version: format!("apiextensions.k8s.io/{version}"),
            kind: "ConversionReview",
            request: None,
            response: None,
        }
    }
}

fn version_of(object: &Object) -> String {
    let text = object
        .get(API_VERSION)
        .map(|raw| serde_json::from_str(raw.get()));
    text.and_then(Result::ok).unwrap_or_default()
}

fn is_hidden(api_version: &str) -> bool {
    api_version.rsplit('/').next() == Some(HIDDEN_VERSION)
}
