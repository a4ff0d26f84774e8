//! The webhook's answers.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Authenticator, Body, Call, Credentials, Response, Router, Status};
use kubeveil_translate::Target;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    CurrentCopier, EARLY, PROBE,
    early::{self, Remarks},
};
use crate::{
    config::Config,
    context::Context,
    engine::Fault,
    kinds::{allocated_fields, cover, lacks_allocation},
};

pub(super) struct Anyone;

impl Authenticator for Anyone {
    type Caller = ();

    async fn authenticate(&self, _: &Credentials<'_>) -> Result<(), Status> {
        Ok(())
    }
}

pub(super) struct Hook {
    pub(super) path: String,
    pub(super) services: CurrentCopier,
    pub(super) context: Arc<Context>,
    pub(super) config: watch::Receiver<Arc<Config>>,
}

impl Router<()> for Hook {
    async fn route(&self, (): (), call: Call) -> Result<Response, Status> {
        let hook = match &call.request.target {
            Target::Other(path) => path
                .strip_prefix(&self.path)
                .filter(|rest| ["", EARLY].contains(rest)),
            Target::Resource(_) => None,
        };
        let hook =
            hook.ok_or_else(|| Status::forbidden("this port is for the virtual API server"))?;
        let review: Value = serde_json::from_slice(call.body())
            .map_err(|error| Status::bad_request(error.to_string()))?;
        let outcome = match hook {
            EARLY => early::review(&self.context, &self.config.borrow(), &review["request"])
                .map_err(|why| (403, why)),
            _ => self
                .patch(&review["request"])
                .await
                .map(|patch| Remarks {
                    patch,
                    warnings: Vec::new(),
                })
                .map_err(refusal),
        };
        let mut response = match outcome {
            Ok(Remarks { patch, warnings }) if patch.is_empty() => {
                json!({"allowed": true, "warnings": warnings})
            }
            Ok(Remarks { patch, warnings }) => {
                let patch = STANDARD.encode(json!(patch).to_string());
                json!({"allowed": true, "warnings": warnings, "patchType": "JSONPatch", "patch": patch})
            }
            Err((code, message)) => {
                json!({"allowed": false, "status": {"code": code, "message": message}})
            }
        };
        response["uid"] = review.at("request.uid").clone();
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(Body::json_response(StatusCode::OK, &review))
    }
}

impl Hook {
    async fn patch(&self, request: &Value) -> Result<Vec<Value>, Fault> {
        let (mut service, is_new) = (request["object"].clone(), request["operation"] == "CREATE");
        if request["dryRun"] == true && !service.label(PROBE).is_empty() {
            return Err(Fault::Unfit(PROBE.into()));
        }
        if request["dryRun"] == true {
            return Ok(Vec::new());
        }
        if !is_new && !lacks_allocation(&service) {
            // The host may refuse any change, as it does a node port that is taken.
            let services = self.services.borrow().clone();
            if let Some(services) =
                services.filter(|_| service["spec"] != request["oldObject"]["spec"])
            {
                services.rehearse(&service).await?;
            }
            return Ok(Vec::new());
        }
        let add = |path: &str, value: &Value| json!({"op": "add", "path": path, "value": value});
        let mut patch = Vec::new();
        // The API server would pick the name only after admission.
        if service.text("metadata.name").is_empty() {
            let Some(stem) = service.at("metadata.generateName").as_str() else {
                return Ok(patch);
            };
            let name = stem[..stem.floor_char_boundary(58)].to_owned()
                + &random_word(5).map_err(Fault::Unfit)?;
            service.set("metadata.name", name);
            patch.push(add("/metadata/name", service.at("metadata.name")));
        }
        service.set("metadata.namespace", request.text("namespace"));
        if is_new {
            // The API server discards a UID that the client sent, as in a restore from a backup.
            service.remove("metadata.uid");
        }
        let Some(services) = self.services.borrow().clone() else {
            return Ok(patch);
        };
        if let Some(copy) = services.anticipate(&service, is_new).await? {
            for address in copy
                .items("spec.clusterIPs")
                .iter()
                .filter_map(Value::as_str)
            {
                cover(&self.context, address).await?;
            }
            patch.extend(allocated_fields(&copy).map(|(path, value)| add(&path, value)));
        }
        Ok(patch)
    }
}

fn refusal(fault: Fault) -> (u16, String) {
    match &fault {
        Fault::Forbidden(breach) => (403, breach.to_string()),
        Fault::Call(error) => (
            error.code().unwrap_or(503),
            format!("on the host cluster: {fault}"),
        ),
        _ => (409, format!("on the host cluster: {fault}")),
    }
}

/// In the alphabet of Kubernetes' generated names, which spells no words.
pub(super) fn random_word(length: usize) -> Result<String, String> {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut bytes = vec![0; length];
    kubeveil_certs::crypto_provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| "there are no random numbers")?;
    Ok(bytes
        .into_iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
        .collect())
}
