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
    engine::SyncError,
    kinds::services::{allocated_fields, cover, lacks_allocation},
    loopback::random_word,
    resources::paths,
};

/// The API server shows no credential. Knowing the secret path is what admits it.
pub(super) struct Anyone;

impl Authenticator for Anyone {
    type Caller = ();

    async fn authenticate(&self, _: &Credentials<'_>) -> Result<(), Status> {
        Ok(())
    }
}

pub(super) struct Webhook {
    pub(super) path: String,
    pub(super) services: CurrentCopier,
    pub(super) context: Arc<Context>,
    pub(super) config: watch::Receiver<Arc<Config>>,
}

impl Router<()> for Webhook {
    async fn route(&self, (): (), call: Call) -> Result<Response, Status> {
        let after_secret = match &call.request.target {
            Target::Other(path) => path.strip_prefix(&self.path),
            Target::Resource(_) => None,
        };
        let Some(endpoint @ ("" | EARLY)) = after_secret else {
            return Err(Status::forbidden("this port is for the virtual API server"));
        };

        let review = Review::parse(call.body())?;
        let verdict = if endpoint == EARLY {
            early::review(&self.context, &self.config.borrow(), &review).map_err(Status::forbidden)
        } else {
            let patch = self.patch(&review).await.map_err(refusal);
            patch.map(|patch| Admitted {
                patch,
                warnings: Vec::new(),
            })
        };
        Ok(review.answer(verdict))
    }
}

impl Webhook {
    /// The JSON patch that gives a Service what the host has allocated for it.
    async fn patch(&self, review: &Review) -> Result<Vec<Value>, SyncError> {
        let service = review.object();
        if review.is_dry_run() && !service.label(PROBE).is_empty() {
            return Err(SyncError::Invalid(PROBE.into()));
        }
        if review.is_dry_run() {
            return Ok(Vec::new());
        }

        let is_new = review.operation() == Operation::Create;
        if is_new || lacks_allocation(service) {
            return self.allocate(review, is_new).await;
        }

        // The host may refuse any change, as it does a node port that is taken.
        let copier = self.services.borrow().clone();
        if let Some(copier) = copier
            && service["spec"] != review.old_object()["spec"]
        {
            copier.dry_run_update(service).await?;
        }
        Ok(Vec::new())
    }

    /// Writes the host's copy first, and takes the addresses and ports from that.
    async fn allocate(&self, review: &Review, is_new: bool) -> Result<Vec<Value>, SyncError> {
        let mut service = review.object().clone();
        let mut patch = Vec::new();

        // The API server would pick the name only after admission.
        if service.name().is_empty() {
            let Some(stem) = service.at("metadata.generateName").as_str() else {
                return Ok(patch);
            };
            let stem = &stem[..stem.floor_char_boundary(58)];
            let suffix = random_word(5).map_err(SyncError::Invalid)?;
            service.set(paths::NAME, format!("{stem}{suffix}"));
            patch.push(put("/metadata/name", service.name()));
        }

        service.set(paths::NAMESPACE, review.namespace());
        if is_new {
            // The API server discards a UID that the client sent, as in a restore from a backup.
            service.remove(paths::UID);
        }

        let Some(copier) = self.services.borrow().clone() else {
            return Ok(patch);
        };
        let Some(copy) = copier.sync_ahead(&service, is_new).await? else {
            return Ok(patch);
        };

        for address in copy
            .items("spec.clusterIPs")
            .iter()
            .filter_map(Value::as_str)
        {
            cover(&self.context, address).await?;
        }
        patch.extend(allocated_fields(&copy).map(|(path, value)| put(&path, value.clone())));
        Ok(patch)
    }
}

fn refusal(fault: SyncError) -> Status {
    let code = match &fault {
        SyncError::Forbidden(breach) => return Status::forbidden(breach.to_string()),
        SyncError::Call(error) => error
            .code()
            .and_then(|code| StatusCode::from_u16(code).ok())
            .unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
        _ => StatusCode::CONFLICT,
    };
    Status::new(code, format!("on the host cluster: {fault}"))
}
