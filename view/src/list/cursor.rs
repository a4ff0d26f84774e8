//! Continue tokens. The host's own can name another tenant's object, so ours are encrypted.

#[cfg(feature = "aws-lc-rs")]
use aws_lc_rs as crypto;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use crypto::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use crypto::rand::{SecureRandom, SystemRandom};
use http::StatusCode;
use kubeveil_proxy::Status;
#[cfg(not(feature = "aws-lc-rs"))]
use ring as crypto;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Where a list goes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Empty for an API that has none.
    pub(crate) resource_version: String,
    /// The host namespace to read next. Empty for a cluster-scoped resource.
    pub(crate) namespace: String,
    /// The host's token for the rest of that namespace. Empty at its start.
    pub(crate) host_token: String,
    /// In a list that we sort ourselves, the last name that was shown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) last_name: String,
}

/// Seals cursors with the key that all replicas share.
#[derive(Clone)]
pub(crate) struct Sealer([u8; 32]);

pub(crate) fn random_key() -> Result<[u8; 32], Error> {
    random().ok_or(Error::NoRandomBytes)
}

fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok()?;
    Some(bytes)
}

impl Sealer {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(key)
    }

    /// The token opens only with the same `purpose`: the set of namespaces and the resource.
    pub(crate) fn seal(&self, purpose: &str, cursor: &Cursor) -> Result<String, Status> {
        let seal = || {
            let mut sealed = serde_json::to_vec(cursor).ok()?;
            let nonce = random::<NONCE_LEN>()?;
            self.key()?
                .seal_in_place_append_tag(
                    Nonce::assume_unique_for_key(nonce),
                    Aad::from(purpose),
                    &mut sealed,
                )
                .ok()?;
            sealed.extend(nonce);
            Some(URL_SAFE_NO_PAD.encode(sealed))
        };
        seal().ok_or_else(|| {
            Status::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "cannot seal the continue token",
            )
        })
    }

    fn key(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, &self.0)
            .ok()
            .map(LessSafeKey::new)
    }

    pub(crate) fn open(&self, purpose: &str, token: &str) -> Result<Cursor, Status> {
        let open = || {
            let mut bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
            let (sealed, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
            let plain = self
                .key()?
                .open_in_place(
                    Nonce::assume_unique_for_key(*nonce),
                    Aad::from(purpose),
                    sealed,
                )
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
            ..Cursor::default()
        };
        let token = Sealer::new([1; 32]).seal("uid/pods", &cursor).unwrap();
        let replica = Sealer::new([1; 32]);
        assert_eq!(replica.open("uid/pods", &token), Ok(cursor));
        assert!(replica.open("other/pods", &token).is_err());
        assert!(
            replica.open("uid/pods", &token[4..]).is_err() && replica.open("uid/pods", "").is_err()
        );
    }
}
