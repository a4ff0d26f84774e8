//! Where each of the webhooks is served.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use kubeveil_translate::{ApiRequest, Target, Verb};

use crate::model::admission::Stage;
use crate::model::tenant::TenantName;
use crate::pki::SealKey;

const PATH_PREFIX: &str = "/kubeveil/admission/";
const TAG_BYTES: usize = 16;

/// One of the webhooks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hook {
    /// For one of a tenant's own admission webhooks, by its id.
    Admission(TenantName, Stage, String),
    /// For the CRD with this name on the host.
    Conversion(String),
    Egress,
    IngressHosts,
    PodDefaults,
    PodView,
    /// Refuses all that it gets, to show that the host has reached it.
    Probe,
    Quota(TenantName),
}

/// An API server has no credential for webhooks, so each has a path that only its registration
/// gives away.
///
/// When a call fails, the host quotes the path to the tenant that it was for. So a webhook with
/// side effects has a path for each tenant, and no tenant can use up another's quota.
#[derive(Clone)]
pub(crate) struct Paths(hmac::Key);

impl Paths {
    pub(crate) fn new(seal_key: &SealKey) -> Self {
        // A derived key, so that the seal key itself serves one purpose only.
        let own = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, seal_key),
            PATH_PREFIX.as_bytes(),
        );
        Self(hmac::Key::new(hmac::HMAC_SHA256, own.as_ref()))
    }

    /// The host takes only DNS names as the segments of a webhook's path.
    pub(super) fn of(&self, hook: &Hook) -> String {
        let name = match hook {
            Hook::Admission(tenant, stage, id) => format!("{}/{tenant}/{id}", stage.as_str()),
            Hook::Conversion(crd) => format!("conversion/{crd}"),
            Hook::Egress => "egress".to_owned(),
            Hook::IngressHosts => "ingress-hosts".to_owned(),
            Hook::PodDefaults => "pod-defaults".to_owned(),
            Hook::Probe => "probe".to_owned(),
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

    /// The webhook that a request is for. `None` unless the request has the path's secret tag.
    pub(crate) fn recognise(&self, request: &ApiRequest) -> Option<Hook> {
        let Target::Other(path) = &request.target else {
            return None;
        };
        let hook = match path.strip_prefix(PATH_PREFIX)?.rsplit_once('/')?.0 {
            "egress" => Hook::Egress,
            "ingress-hosts" => Hook::IngressHosts,
            "pod-defaults" => Hook::PodDefaults,
            "pods" => Hook::PodView,
            "probe" => Hook::Probe,
            name => match name.split_once('/')? {
                ("conversion", crd) => Hook::Conversion(crd.into()),
                ("quota", tenant) => Hook::Quota(tenant.parse().ok()?),
                (stage, rest) => {
                    let stage = Stage::BOTH
                        .into_iter()
                        .find(|known| known.as_str() == stage)?;
                    let (tenant, id) = rest.split_once('/')?;
                    Hook::Admission(tenant.parse().ok()?, stage, id.into())
                }
            },
        };
        let is_ours = verify_slices_are_equal(self.of(&hook).as_bytes(), path.as_bytes()).is_ok();
        (is_ours && request.verb == Verb::Create).then_some(hook)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_opens_only_its_own_webhook() {
        let paths = Paths::new(&[1; 32]);
        let acme = Hook::Quota("acme".parse().unwrap());
        let recognise = |path: &str| paths.recognise(&ApiRequest::parse("POST", path).unwrap());
        assert_eq!(recognise(&paths.of(&acme)), Some(acme.clone()));
        assert_eq!(recognise(&paths.of(&Hook::PodView)), Some(Hook::PodView));
        assert_eq!(recognise(&paths.of(&acme).replace("acme", "other")), None);
        assert_eq!(recognise(&Paths::new(&[2; 32]).of(&acme)), None);
    }
}
