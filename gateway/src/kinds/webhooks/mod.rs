//! Tenants' own admission webhooks, which are refused: the host would call them for everyone.

use super::contract::{Kind, Serving};

const GROUP: &str = "admissionregistration.k8s.io";

pub(super) const KINDS: &[Kind] = &[
    Kind::new(GROUP, "mutatingwebhookconfigurations", Serving::Refused),
    Kind::new(GROUP, "validatingwebhookconfigurations", Serving::Refused),
];
