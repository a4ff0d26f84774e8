//! Answers the admission webhooks. The host's controllers make most pods, so the proxy never sees
//! them.

mod conversion;
mod egress;
mod ingress_hosts;
mod names;
mod pod_defaults;
mod pod_view;
mod relayed;

use kubeveil_program::admission::{Admitted, Review};
use kubeveil_proxy::{Call, Response, Status};

pub(crate) use self::conversion::Converter;
pub(crate) use self::egress::EgressHook;
pub(crate) use self::ingress_hosts::IngressHosts;
pub(crate) use self::pod_view::PodView;
pub(crate) use self::relayed::Relayer;
use crate::directory::Directory;
use crate::guards::{Hook, PROBE_ANSWER, PROBED, Paths};
use crate::model::labels::TENANT_LABEL;
use crate::quota::Quotas;

/// Answers the host's API server.
pub(crate) struct Webhooks {
    pub(crate) paths: Paths,
    pub(crate) pod_view: Option<PodView>,
    pub(crate) quotas: Quotas,
    pub(crate) egress: EgressHook,
    pub(crate) ingress_hosts: IngressHosts,
    pub(crate) converter: Converter,
    pub(crate) relayer: Relayer,
}

impl Webhooks {
    pub(crate) async fn review(&self, hook: &Hook, call: &Call) -> Result<Response, Status> {
        match hook {
            Hook::Admission(tenant, stage, id) => {
                self.relayer.answer(tenant, *stage, id, call).await
            }
            Hook::Conversion(crd) => self.converter.answer(crd, call.body()).await,
            Hook::Egress
            | Hook::IngressHosts
            | Hook::PodDefaults
            | Hook::PodView
            | Hook::Probe
            | Hook::Quota(_) => {
                let review = Review::parse(call.body())?;
                Ok(review.answer(self.judge(hook, &review).await))
            }
        }
    }

    /// For a call whose body is past the proxy's limit, and so never comes to [`Self::review`].
    pub(crate) fn note_oversized(&self, hook: &Hook) {
        let Hook::Conversion(crd) = hook.clone() else {
            return;
        };
        let provisioner = self.egress.provisioner.clone();
        tokio::spawn(async move {
            if let Err(error) = provisioner.halt_conversion(&crd).await {
                tracing::warn!("{error}");
            }
        });
    }

    async fn judge(&self, hook: &Hook, review: &Review) -> Result<Admitted, Status> {
        match (hook, &self.pod_view) {
            (Hook::Egress, _) => Ok(self.egress.narrow(review)),
            (Hook::IngressHosts, _) => {
                self.ingress_hosts.admit(review).await?;
                Ok(Admitted::default())
            }
            (Hook::PodDefaults, _) => pod_defaults::add(&self.egress.directory, review).await,
            (Hook::PodView, Some(view)) => Ok(Admitted {
                patch: view.patch(review).await?,
                warnings: Vec::new(),
            }),
            (Hook::PodView, None) => Err(Status::unavailable(
                "this replica runs without --pod-service",
            )),
            (Hook::Probe | Hook::Conversion(_) | Hook::Admission(..), _) => {
                Err(Status::forbidden(PROBE_ANSWER))
            }
            (Hook::Quota(_), _) if review.resource() == PROBED => {
                Err(Status::forbidden(PROBE_ANSWER))
            }
            (Hook::Quota(tenant), _) => {
                self.quotas.admit(tenant, review).await?;
                Ok(Admitted::default())
            }
        }
    }
}

/// The tenant that has a namespace of the host, by its label.
fn owner_of(directory: &Directory, host_namespace: &str) -> Option<String> {
    let namespace = directory.namespace(host_namespace)?;
    namespace.markers.labels.get(TENANT_LABEL).cloned()
}

/// Like [`owner_of`], for the namespace of a review. Another replica may just have made it.
async fn tenant_of(directory: &Directory, host_namespace: &str) -> Result<String, Status> {
    directory.await_namespace(host_namespace).await?;
    owner_of(directory, host_namespace)
        .ok_or_else(|| Status::unavailable("the namespace's tenant is not known"))
}
