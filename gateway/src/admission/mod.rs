//! Answers the admission webhooks. The host's controllers make most pods, so the proxy never sees
//! them.

mod egress;
mod pod_view;

use kubeveil_program::admission::{Admitted, Review};
use kubeveil_proxy::{Call, Response, Status};

pub(crate) use self::egress::EgressHook;
pub(crate) use self::pod_view::PodView;
use crate::guards::{Hook, PROBE_ANSWER, PROBED, Paths};
use crate::quota::Quotas;

/// Answers the host's API server.
pub(crate) struct Webhooks {
    pub(crate) paths: Paths,
    pub(crate) pod_view: Option<PodView>,
    pub(crate) quotas: Quotas,
    pub(crate) egress: EgressHook,
}

impl Webhooks {
    pub(crate) async fn review(&self, hook: &Hook, call: &Call) -> Result<Response, Status> {
        let review = Review::parse(call.body())?;
        Ok(review.answer(self.judge(hook, &review).await))
    }

    async fn judge(&self, hook: &Hook, review: &Review) -> Result<Admitted, Status> {
        match (hook, &self.pod_view) {
            (Hook::Egress, _) => Ok(self.egress.narrow(review)),
            (Hook::PodView, Some(view)) => Ok(Admitted {
                patch: view.patch(review).await?,
                warnings: Vec::new(),
            }),
            (Hook::PodView, None) => Err(Status::unavailable(
                "this replica runs without --pod-service",
            )),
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
