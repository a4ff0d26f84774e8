//! The webhook's answers.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Authenticator, Body, Call, Credentials, Response, Router, Status};
use kubeveil_translate::Target;
use serde_json::{Value, json};

use super::{CurrentCopier, PROBE};
use crate::{
    engine::Fault,
    kinds::{allocated_fields, lacks_allocation},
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
}

impl Router<()> for Hook {
    async fn route(&self, (): (), call: Call) -> Result<Response, Status> {
        if !matches!(&call.request.target, Target::Other(path) if *path == self.path) {
            return Err(Status::forbidden("this port is for the virtual API server"));
        }
        let review: Value =
            serde_json::from_slice(call.body()).map_err(|error| Status::bad_request(error.to_string()))?;
        let mut response = match self.patch(&review["request"]).await {
            Ok(patch) if patch.is_empty() => json!({"allowed": true}),
            Ok(patch) => {
                json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(json!(patch).to_string())})
            }
            Err(fault) => {
                let code = if let Fault::Call(error) = &fault { error.code().unwrap_or(503) } else { 409 };
                json!({"allowed": false, "status": {"code": code, "message": format!("on the host cluster: {fault}")}})
            }
        };
        response["uid"] = review.at("request.uid").clone();
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(Body::json_response(StatusCode::OK, &review))
    }
}

impl Hook {
    async fn patch(&self, request: &Value) -> Result<Vec<Value>, Fault> {
        let (mut service, is_new) = (request["object"].clone(), request["operation"] == "CREATE");
        if request["dryRun"] == true && !service.label(PROBE).is_empty() {
            return Err(Fault::Unfit(PROBE.into()));
        }
        if request["dryRun"] == true || !(is_new || lacks_allocation(&service)) {
            return Ok(Vec::new());
        }
        let add = |path: &str, value: &Value| json!({"op": "add", "path": path, "value": value});
        let mut patch = Vec::new();
        // The API server would pick the name only after admission.
        if service.text("metadata.name").is_empty() {
            let Some(stem) = service.at("metadata.generateName").as_str() else { return Ok(patch) };
            let name =
                stem[..stem.floor_char_boundary(58)].to_owned() + &random_word(5).map_err(Fault::Unfit)?;
            service.set("metadata.name", name);
            patch.push(add("/metadata/name", service.at("metadata.name")));
        }
        service.set("metadata.namespace", request.text("namespace"));
        if is_new {
            // The API server discards a UID that the client sent, as in a restore from a backup.
            service.remove("metadata.uid");
        }
        let Some(services) = self.services.borrow().clone() else { return Ok(patch) };
        if let Some(copy) = services.anticipate(&service, is_new).await? {
            patch.extend(allocated_fields(&copy).map(|(path, value)| add(&path, value)));
        }
        Ok(patch)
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
    Ok(bytes.into_iter().map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect())
}
