//! The admission webhooks. The host's controllers make most pods, so the proxy never sees them.

mod egress;
mod hosts_container;
mod pod_view;
mod registration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{ApiRequest, Target, Verb};
use serde_json::{Value, json};

pub(crate) use self::egress::Egress;
pub(crate) use self::pod_view::{CA as POD_CA_ANNOTATION, PodView};
pub(crate) use self::registration::{Address, Registrar, is_registration};
use crate::pki::SealKey;
use crate::quota::Quotas;
use crate::tenant::TenantName;

const PATH_PREFIX: &str = "/kubeveil/admission/";
const TAG_BYTES: usize = 16;

/// One of the webhooks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hook {
    Egress,
    PodView,
    Quota(TenantName),
}

/// An API server has no credential for webhooks, so each has a path that only its registration
/// gives away.
///
/// When a call fails, the host quotes the path to the tenant that it was for. So a webhook with
/// side effects has a path for each tenant, which then cannot use up another's quota.
#[derive(Clone)]
pub(crate) struct Paths(hmac::Key);

/// Answers the host's API server.
pub(crate) struct Webhooks {
    pub(crate) paths: Paths,
    pub(crate) pod_view: Option<PodView>,
    pub(crate) quotas: Quotas,
    pub(crate) egress: Egress,
}

impl Paths {
    pub(crate) fn new(seal_key: &SealKey) -> Self {
        let own = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, seal_key),
            PATH_PREFIX.as_bytes(),
        );
        Self(hmac::Key::new(hmac::HMAC_SHA256, own.as_ref()))
    }

    /// The host takes only DNS names as the segments of a webhook's path.
    fn of(&self, hook: &Hook) -> String {
        let name = match hook {
            Hook::Egress => "egress".to_owned(),
            Hook::PodView => "pods".to_owned(),
            Hook::Quota(tenant) => format!("quota/{tenant}"),
        };
        let tag = hmac::sign(&self.0, name.as_bytes());
        let tag: String = tag.as_ref()[..TAG_BYTES]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        format!("{PATH_PREFIX}{name}/{tag}")
    }

    /// The webhook that a request is for, if it knows the whole path.
    pub(crate) fn recognise(&self, request: &ApiRequest) -> Option<Hook> {
        let Target::Other(path) = &request.target else {
            return None;
        };
        let hook = match path.strip_prefix(PATH_PREFIX)?.rsplit_once('/')?.0 {
            "egress" => Hook::Egress,
            "pods" => Hook::PodView,
            name => Hook::Quota(name.strip_prefix("quota/")?.parse().ok()?),
        };
        let is_ours = verify_slices_are_equal(self.of(&hook).as_bytes(), path.as_bytes()).is_ok();
        (is_ours && request.verb == Verb::Create).then_some(hook)
    }
}

impl Webhooks {
    pub(crate) async fn review(&self, hook: &Hook, call: &Call) -> Result<Response, Status> {
        let review: Value = serde_json::from_slice(call.body())
            .map_err(|cause| Status::bad_request(format!("not an AdmissionReview: {cause}")))?;
        let request = review.at("request");
        let verdict = match (hook, &self.pod_view) {
            (Hook::Egress, _) => Ok(self.egress.patch(request)),
            (Hook::PodView, Some(view)) => view.patch(request).await,
            (Hook::PodView, None) => Err(Status::unavailable(
                "this replica runs without --pod-service",
            )),
            (Hook::Quota(_), _) if request.text("resource.resource") == registration::PROBED => {
                Err(Status::forbidden(registration::PROBE_ANSWER))
            }
            (Hook::Quota(tenant), _) => self
                .quotas
                .admit(tenant, request)
                .await
                .map(|()| Vec::new()),
        };
        let mut response = json!({"uid": request["uid"], "allowed": verdict.is_ok()});
        match verdict {
            Ok(patch) if patch.is_empty() => {}
            Ok(patch) => {
                if *hook == Hook::Egress {
                    response["warnings"] = json!(egress::warning(&patch).as_slice());
                }
                response["patchType"] = "JSONPatch".into();
                response["patch"] = STANDARD.encode(Value::from(patch).to_string()).into();
            }
            Err(refusal) => {
                let reason = if refusal.code() == StatusCode::FORBIDDEN {
                    "Forbidden"
                } else {
                    ""
                };
                response["status"] = json!({"code": refusal.code().as_u16(), "reason": reason, "message": refusal.message()});
            }
        }
        let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(Body::json_response(StatusCode::OK, &answer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_opens_only_its_own_webhook() {
        let (paths, acme) = (Paths::new(&[1; 32]), Hook::Quota("acme".parse().unwrap()));
        let recognise = |path: &str| paths.recognise(&ApiRequest::parse("POST", path).unwrap());
        assert_eq!(recognise(&paths.of(&acme)), Some(acme.clone()));
        assert_eq!(recognise(&paths.of(&Hook::PodView)), Some(Hook::PodView));
        assert_eq!(recognise(&paths.of(&acme).replace("acme", "other")), None);
        assert_eq!(recognise(&Paths::new(&[2; 32]).of(&acme)), None);
    }
}
