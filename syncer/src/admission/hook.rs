//! The webhook's answers.

use std::sync::Arc;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_program::admission::{Admitted, Operation, Review, put};
use kubeveil_proxy::{Authenticator, Call, Credentials, Response, Router, Status};
use kubeveil_translate::Target;
use serde_json::Value;
use tokio::sync::watch;

use super::{CurrentCopier, EARLY, PROBE, early};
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
        let review = Review::parse(call.body())?;
        let verdict = match hook {
            EARLY => early::review(&self.context, &self.config.borrow(), &review)
                .map_err(Status::forbidden),
            _ => match self.patch(&review).await {
                Ok(patch) => Ok(Admitted {
                    patch,
                    warnings: Vec::new(),
                }),
                Err(fault) => Err(refusal(fault)),
            },
        };
        Ok(review.answer(verdict))
    }
}

impl Hook {
    async fn patch(&self, review: &Review) -> Result<Vec<Value>, Fault> {
        let mut service = review.object().clone();
        let is_new = review.operation() == Operation::Create;
        if review.is_dry_run() && !service.label(PROBE).is_empty() {
            return Err(Fault::Unfit(PROBE.into()));
        }
        if review.is_dry_run() {
            return Ok(Vec::new());
        }
        if !is_new && !lacks_allocation(&service) {
            // The host may refuse any change, as it does a node port that is taken.
            let services = self.services.borrow().clone();
            if let Some(services) =
                services.filter(|_| service["spec"] != review.old_object()["spec"])
            {
                services.rehearse(&service).await?;
            }
            return Ok(Vec::new());
        }

        let mut patch = Vec::new();
        // The API server would pick the name only after admission.
        if service.text("metadata.name").is_empty() {
            let Some(stem) = service.at("metadata.generateName").as_str() else {
                return Ok(patch);
            };
            let name = stem[..stem.floor_char_boundary(58)].to_owned()
                + &random_word(5).map_err(Fault::Unfit)?;
            service.set("metadata.name", name);
            patch.push(put("/metadata/name", service.name()));
        }
        service.set("metadata.namespace", review.namespace());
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
            patch.extend(allocated_fields(&copy).map(|(path, value)| put(&path, value.clone())));
        }
        Ok(patch)
    }
}

fn refusal(fault: Fault) -> Status {
    let code = match &fault {
        Fault::Forbidden(breach) => return Status::forbidden(breach.to_string()),
        Fault::Call(error) => error
            .code()
            .and_then(|code| StatusCode::from_u16(code).ok())
            .unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
        _ => StatusCode::CONFLICT,
    };
    Status::new(code, format!("on the host cluster: {fault}"))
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
