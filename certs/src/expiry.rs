//! Warnings about the certificates that a server cannot renew by itself.

use std::time::{Duration, Instant, SystemTime};

use crate::{Authorities, CertificateInfo};

const LONGEST_NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);
const REPEAT_AFTER: Duration = Duration::from_secs(3600);

/// Logs a warning each hour for a certificate within 30 days of its end, or in the last quarter of
/// a shorter life.
#[derive(Debug, Default)]
pub struct ExpiryWarnings(Vec<(CertificateInfo, Instant)>);

impl ExpiryWarnings {
    /// Checks the CAs, and the serving certificate if an operator provides it. Call it often.
    pub fn check(&mut self, cas: &Authorities, provided: Option<&CertificateInfo>) {
        self.check_one(
            "the CA",
            cas.signing().info(),
            "replace it with `certs rotate-ca start`",
        );
        if let Some(previous) = cas.previous() {
            let remedy = "hand out new kubeconfigs, then run `certs rotate-ca finish`";
            self.check_one("the previous CA", previous.info(), remedy);
        }

        if let Some(provided) = provided {
            self.check_one(
                "the serving certificate",
                provided,
                "put a new one into its folder",
            );
        }
    }

    fn check_one(&mut self, what: &str, certificate: &CertificateInfo, remedy: &str) {
        self.0
            .retain(|(_, warned_at)| warned_at.elapsed() < REPEAT_AFTER);

        // cert-manager renews a certificate with a third of its life left. The notice is a quarter,
        // so that a cert-manager that works sets off no warning.
        let lifetime = certificate
            .not_after
            .duration_since(certificate.not_before)
            .unwrap_or_default();
        let remaining = certificate
            .not_after
            .duration_since(SystemTime::now())
            .unwrap_or_default();
        if remaining > LONGEST_NOTICE.min(lifetime / 4)
            || self.0.iter().any(|(warned, _)| warned == certificate)
        {
            return;
        }

        let state = if remaining.is_zero() {
            "has expired"
        } else {
            "expires soon"
        };

        let expires = humantime::format_rfc3339_seconds(certificate.not_after);
        tracing::warn!(subject = certificate.subject, %expires, "{what} {state}; {remedy}");
        self.0.push((certificate.clone(), Instant::now()));
    }
}
