//! What `certs status` and `certs rotate-ca` do in both programs.

use std::path::Path;
use std::time::SystemTime;

use kubeveil_certs::{Authorities, CertificateAuthority};

use super::CaStore;
use crate::terminal::{roughly, table};

/// What `rotate-ca finish` prints.
pub const FINISHED: &str = "rotation finished; only the new CA is trusted\n";

/// Signs with the CA in `folder`, or else with a new one, and goes on trusting the old CA.
pub async fn start_rotation<S: CaStore>(store: &S, folder: Option<&Path>) -> Result<(), S::Error> {
    let next = match folder {
        Some(folder) => CertificateAuthority::from_folder(folder)?,
        None => Authorities::generate_ca(S::CA_NAME)?,
    };
    store
        .update_cas(&|cas| cas.start_rotation(next.clone()).map(drop))
        .await
}

/// Stops trusting the old CA.
pub async fn finish_rotation<S: CaStore>(store: &S) -> Result<(), S::Error> {
    store
        .update_cas(&|cas| cas.finish_rotation().map(drop))
        .await
}

/// One certificate, as `certs status` shows it.
#[derive(Debug)]
pub struct ExpiryRow {
    /// What the certificate is for.
    pub certificate: &'static str,
    /// The end of its validity.
    pub expires: SystemTime,
    /// A CA's subject, or the names that a serving certificate covers.
    pub names: Vec<String>,
}

impl ExpiryRow {
    /// A row for each CA.
    pub fn of_cas(cas: &Authorities) -> Result<Vec<Self>, kubeveil_certs::Error> {
        let rows = cas.describe()?.into_iter().map(|(certificate, info)| Self {
            certificate,
            expires: info.not_after,
            names: vec![info.subject],
        });
        Ok(rows.collect())
    }

    /// The end of its validity, in RFC 3339.
    pub fn expiry(&self) -> String {
        humantime::format_rfc3339_seconds(self.expires).to_string()
    }

    /// The rows as a table for people.
    pub fn table(rows: &[Self]) -> String {
        let cells = rows.iter().map(|row| {
            let left = row.expires.duration_since(SystemTime::now());
            let left = left.map_or_else(|_| "expired".into(), roughly);
            [
                row.certificate.into(),
                row.expiry(),
                left,
                row.names.join(","),
            ]
        });
        table(["CERTIFICATE", "EXPIRES", "REMAINING", "NAMES"], cells)
    }
}
