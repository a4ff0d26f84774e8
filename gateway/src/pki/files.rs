//! Certificates that the operator brings, in the layout of a mounted TLS Secret: `tls.crt`, `tls.key` and `ca.crt`.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use kubeveil_certs::{CertificateAuthority, CertificateInfo, Credential, TrustBundle};

use crate::host::record::ServerTrust;

/// Reads a CA. `ca.crt` is ignored: it names a root under which others sign too.
pub(crate) fn read_ca(folder: &Path) -> Result<CertificateAuthority> {
    let ca = CertificateAuthority::from_pem(read(folder, "tls.crt")?, read(folder, "tls.key")?)
        .with_context(|| format!("the CA in {}", folder.display()))?;
    require_unexpired(ca.info(), folder)?;
    Ok(ca)
}

/// Reads a serving certificate, and how clients can verify it.
pub(super) fn read_serving(folder: &Path) -> Result<(Credential, ServerTrust)> {
    let credential = Credential::from_pem(read(folder, "tls.crt")?, read(folder, "tls.key")?)
        .with_context(|| format!("the serving certificate in {}", folder.display()))?;
    require_unexpired(credential.info(), folder)?;
    // cert-manager leaves ca.crt out, or empty, for a public issuer.
    let root = if folder.join("ca.crt").exists() { read(folder, "ca.crt")? } else { Vec::new() };
    if root.trim_ascii().is_empty() {
        return Ok((credential, ServerTrust::System));
    }
    let bundle = TrustBundle::from_pem(root).with_context(|| folder.join("ca.crt").display().to_string())?;
    Ok((credential, ServerTrust::Provided(bundle.to_pem())))
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let path = folder.join(name);
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

fn require_unexpired(info: &CertificateInfo, folder: &Path) -> Result<()> {
    if info.not_after < SystemTime::now() {
        let expiry = humantime::format_rfc3339_seconds(info.not_after);
        bail!("{} expired at {expiry}; renew it", folder.join("tls.crt").display());
    }
    Ok(())
}
