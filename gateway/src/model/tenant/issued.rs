//! `status.credentials` of a Tenant: to whom kubeconfigs were issued. It holds nothing secret.

use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use serde::{Deserialize, Serialize};

use super::{Tenant, is_default};

/// Stands for all certificates of one user with the same groups, since they are revoked together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IssuedCredential {
    pub(crate) user: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) groups: Vec<String>,
    /// Of the newest.
    pub(crate) issued_at: MicroTime,
    /// Of the one that lasts longest.
    pub(crate) expires_at: Time,
}

impl Tenant {
    /// With the key of each.
    pub(crate) fn credentials(&self) -> impl Iterator<Item = (&String, &IssuedCredential)> {
        self.status.iter().flat_map(|status| &status.credentials)
    }

    pub(crate) fn has_revoked(&self, credential: &IssuedCredential) -> bool {
        self.revoked_until(&credential.user)
            .is_some_and(|until| until >= SystemTime::from(credential.issued_at.0))
    }
}
