//! The CAs by which a command recognises the gateway.

use kubeveil_certs::{Error, TrustBundle};

/// The certificates of a PEM bundle, in the form of kube's `Config::root_cert`.
pub(super) fn root_certificates(pem: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>, Error> {
    let bundle = TrustBundle::from_pem(pem)?;
    Ok(bundle
        .certificates()
        .iter()
        .map(|der| der.to_vec())
        .collect())
}
