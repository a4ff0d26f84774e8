//! Certificates that an operator brings, in the layout of a mounted TLS Secret: `tls.crt`,
//! `tls.key` and `ca.crt`.

use std::path::Path;
use std::time::SystemTime;

use crate::{CertificateAuthority, CertificateInfo, Credential, Error, TrustBundle};

impl CertificateAuthority {
    /// Reads `tls.crt` and `tls.key`, and refuses a CA that has expired.
    /// `ca.crt` is ignored: it names a root under which others sign too.
    pub fn from_folder(folder: &Path) -> Result<Self, Error> {
        let ca = Self::from_pem(read(folder, "tls.crt")?, read(folder, "tls.key")?)
            .map_err(|cause| Error::in_file(format!("the CA in {}", folder.display()), cause))?;
        require_unexpired(ca.info(), folder)?;
        Ok(ca)
    }
}

impl Credential {
    /// Reads `tls.crt` and `tls.key`, and refuses a certificate that has expired. With it comes
    /// `ca.crt`, which cert-manager leaves out, or empty, for a public issuer.
    pub fn from_folder(folder: &Path) -> Result<(Self, Option<TrustBundle>), Error> {
        let what = || format!("the serving certificate in {}", folder.display());
        let credential = Self::from_pem(read(folder, "tls.crt")?, read(folder, "tls.key")?)
            .map_err(|cause| Error::in_file(what(), cause))?;
        require_unexpired(credential.info(), folder)?;
        Ok((credential, read_root(folder)?))
    }
}

/// The bundle in `ca.crt`, unless that file is absent or blank.
fn read_root(folder: &Path) -> Result<Option<TrustBundle>, Error> {
    let path = folder.join("ca.crt");
    if !path.exists() {
        return Ok(None);
    }
    let pem = read(folder, "ca.crt")?;
    if pem.trim_ascii().is_empty() {
        return Ok(None);
    }
    TrustBundle::from_pem(pem)
        .map(Some)
        .map_err(|cause| Error::in_file(path.display(), cause))
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>, Error> {
    let path = folder.join(name);
    std::fs::read(&path)
        .map_err(|cause| Error::in_file(format!("cannot read {}", path.display()), cause))
}

fn require_unexpired(info: &CertificateInfo, folder: &Path) -> Result<(), Error> {
    if info.not_after >= SystemTime::now() {
        return Ok(());
    }
    let expiry = humantime::format_rfc3339_seconds(info.not_after);
    Err(Error::in_file(
        folder.join("tls.crt").display(),
        format!("it expired at {expiry}; renew it"),
    ))
}
