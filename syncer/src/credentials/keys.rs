//! A virtual cluster's keys and revocations, and the client certificates that they issue.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use kubeveil_certs::{Authorities, ClientIdentity, Credential, TenantBinding};
use kubeveil_control_plane::Pki;
use kubeveil_proxy::Proof;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Error;

/// What the host Secret `NAME-certs` holds.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) pki: Pki,
    cluster: String,
    /// Of the key that signs tokens, which no rotation changes and no other virtual cluster has.
    fingerprint: String,
    revocations: BTreeMap<String, u64>,
}

impl Keys {
    pub(crate) const ADMIN: &str = "kubernetes-admin";

    pub(super) fn new(cluster: &str, pki: Pki, revocations: BTreeMap<String, u64>) -> Self {
        let fingerprint = fingerprint(pki.to_pems().get("sa.pub").map_or("", String::as_str));
        Self {
            pki,
            cluster: cluster.into(),
            fingerprint,
            revocations,
        }
    }

    pub(crate) fn cas(&self) -> &Authorities {
        self.pki.authorities()
    }

    /// A certificate that opens no other virtual cluster, and that no earlier revocation covers.
    pub(crate) fn issue(
        &self,
        user: &str,
        groups: &[String],
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        let after_revocation = self
            .revoked_until(user)
            .map(|until| until + Duration::from_millis(1));
        let now = SystemTime::now().max(after_revocation.unwrap_or(SystemTime::UNIX_EPOCH));
        let binding = TenantBinding::new(&self.cluster, &self.fingerprint, now);
        Ok(self.cas().signing().issue_client(
            &ClientIdentity::new(user, groups).bound_to(binding),
            lifetime,
        )?)
    }

    /// A certificate with every right.
    pub(crate) fn issue_master(&self, user: &str, lifetime: Duration) -> Result<Credential, Error> {
        self.issue(user, &["system:masters".into()], lifetime)
    }

    /// Whether a certificate is for this virtual cluster. One from the cluster's own signing
    /// requests has no binding, and counts.
    pub(crate) fn is_meant(&self, identity: &ClientIdentity) -> bool {
        identity
            .tenant
            .as_ref()
            .is_none_or(|binding| binding.uid == self.fingerprint)
    }

    pub(crate) fn has_revoked(&self, proof: &Proof) -> bool {
        proof.is_revoked(|user| self.revoked_until(user))
    }

    pub(crate) fn revoked_until(&self, user: &str) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(*self.revocations.get(user)?))
    }

    pub(crate) fn revocations_json(&self) -> String {
        json!(self.revocations).to_string()
    }

    /// Revokes all that a user has now. The time always moves forward, so that it covers what was
    /// issued since the last revocation, whatever the clock says.
    pub(crate) fn revoke(&mut self, user: &str) {
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let until = self.revocations.entry(user.into()).or_default();
        *until = now.max(until.saturating_add(1));
    }
}

/// Issued certificates hold the fingerprint, so it must not depend on how a library wraps the lines
/// of PEM.
fn fingerprint(public_key_pem: &str) -> String {
    let base64: String = public_key_pem
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .collect();
    Sha256::digest(base64)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format_of_the_fingerprint() {
        for lines in ["MFkwEwYH\n", "MFkw\r\nEwYH\r\n"] {
            let pem = format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n");
            assert_eq!(fingerprint(&pem), "f6bc71d1d9864797a40574fb14e68fc4");
        }
    }
}
