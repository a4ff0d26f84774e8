//! Warnings about the certificates that the gateway cannot renew by itself.

use std::time::{Duration, Instant, SystemTime};

use kubeveil_certs::CertificateInfo;

const LONGEST_NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);
const REPEAT_AFTER: Duration = Duration::from_secs(3600);

/// The certificates that were warned of lately, and when.
#[derive(Default)]
pub(super) struct ExpiryWarnings(Vec<(CertificateInfo, Instant)>);

impl ExpiryWarnings {
    pub(super) fn check(&mut self, what: &str, certificate: &CertificateInfo, remedy: &str) {
        self.0.retain(|(_, warned_at)| warned_at.elapsed() < REPEAT_AFTER);
        // cert-manager renews with a third left, so one that works sets off no warning.
        let lifetime = certificate.not_after.duration_since(certificate.not_before).unwrap_or_default();
        let remaining = certificate.not_after.duration_since(SystemTime::now()).unwrap_or_default();
        if remaining > LONGEST_NOTICE.min(lifetime / 4)
            || self.0.iter().any(|(warned, _)| warned == certificate)
        {
            return;
        }
        let state = if remaining.is_zero() { "has expired" } else { "expires soon" };
        let expires = humantime::format_rfc3339_seconds(certificate.not_after);
        tracing::warn!(subject = certificate.subject, %expires, "{what} {state}; {remedy}");
        self.0.push((certificate.clone(), Instant::now()));
    }
}
