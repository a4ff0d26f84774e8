//! Continue tokens. The host's own can name another tenant's object, so ours are encrypted.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::StatusCode;
use kubeveil_proxy::Status;
use serde::{Deserialize, Serialize};

/// Where a list goes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Empty for an API that has none.
    pub(super) resource_version: String,
    /// The host namespace to read next. Empty for a cluster-scoped resource.
    pub(super) namespace: String,
    /// The host's token for the rest of that namespace. Empty at its start.
    pub(super) host_token: String,
}

/// Seals cursors with the key that all replicas share.
pub(in crate::api) struct Sealer(RandomizedNonceKey);

impl Sealer {
    pub(in crate::api) fn new(key: &[u8; 32]) -> anyhow::Result<Self> {
        Ok(Self(RandomizedNonceKey::new(&AES_256_GCM, key)?))
    }

    /// The token opens only with the same `purpose`: the tenant and the resource.
    pub(super) fn seal(&self, purpose: &str, cursor: &Cursor) -> Result<String, Status> {
        let failed = || {
            Status::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "cannot seal the continue token",
            )
        };
        let mut sealed = serde_json::to_vec(cursor).map_err(|_| failed())?;
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(purpose), &mut sealed)
            .map_err(|_| failed())?;
        sealed.extend(nonce.as_ref());
        Ok(URL_SAFE_NO_PAD.encode(sealed))
    }

    pub(super) fn open(&self, purpose: &str, token: &str) -> Result<Cursor, Status> {
        let open = || {
            let mut bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
            let (sealed, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
            let plain = self
                .0
                .open_in_place(Nonce::from(&*nonce), Aad::from(purpose), sealed)
                .ok()?;
            serde_json::from_slice(plain).ok()
        };
        open()
            .ok_or_else(|| Status::bad_request("invalid continue token: it is not from this list"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_only_unchanged_and_for_its_own_purpose() {
        let cursor = Cursor {
            resource_version: "7".into(),
            namespace: "acme--a".into(),
            host_token: "x".into(),
        };
        let token = Sealer::new(&[1; 32])
            .unwrap()
            .seal("uid/pods", &cursor)
            .unwrap();
        let replica = Sealer::new(&[1; 32]).unwrap();
        assert_eq!(replica.open("uid/pods", &token), Ok(cursor));
        assert!(replica.open("other/pods", &token).is_err());
        assert!(
            replica.open("uid/pods", &token[4..]).is_err() && replica.open("uid/pods", "").is_err()
        );
    }
}
