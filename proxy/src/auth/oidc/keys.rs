//! A provider's signing keys, found through its discovery document.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::FutureExt;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Provider;
use crate::Status;
use crate::error::BoxError;
use crate::error::with_causes;
use crate::upstream::document;

/// The keys are fetched again after this long, so that a key that the provider has withdrawn stops
/// working.
const MAX_AGE: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Anyone can send a token with an unknown key ID, so that alone must not let them flood the
/// provider.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Key {
    id: Option<String>,
    pub(super) key: DecodingKey,
}

/// A task of its own fetches the keys, so a caller who hangs up interrupts nothing.
pub(super) struct KeyCache {
    known: watch::Receiver<Known>,
    wanted: Arc<Notify>,
    _fetcher: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Known {
    keys: Vec<Arc<Key>>,
    /// When the last attempt ended.
    attempted_at: Option<Instant>,
    /// Why that attempt failed.
    failure: Option<String>,
}

impl KeyCache {
    pub(super) fn new(provider: Provider) -> Self {
        let (publish, known) = watch::channel(Known::default());
        let wanted = Arc::new(Notify::new());
        let fetcher = tokio::spawn(keep_fresh(provider, publish, wanted.clone()));
        Self {
            known,
            wanted,
            _fetcher: AbortOnDropHandle::new(fetcher),
        }
    }

    /// The keys that may have signed a token with this key ID. While the provider is down, the last
    /// ones count. Only a caller whose key is unknown waits for a fetch.
    pub(super) async fn candidates(&self, id: Option<&str>) -> Result<Vec<Arc<Key>>, Status> {
        let unavailable = |why: &str| {
            Status::unavailable(format!("the OIDC provider's keys cannot be fetched: {why}"))
        };

        let mut known = self.known.clone();
        if known.borrow_and_update().is_worth_a_fetch(id) {
            self.wanted.notify_one();
            known
                .changed()
                .await
                .map_err(|_| unavailable("fetching has stopped"))?;
        }

        let known = known.borrow();
        match (known.matching(id), &known.failure) {
            (keys, Some(failure)) if keys.is_empty() => Err(unavailable(failure)),
            (keys, _) => Ok(keys),
        }
    }
}

impl Known {
    fn is_worth_a_fetch(&self, id: Option<&str>) -> bool {
        self.matching(id).is_empty()
            && self
                .attempted_at
                .is_none_or(|at| at.elapsed() >= MIN_INTERVAL)
    }

    fn matching(&self, id: Option<&str>) -> Vec<Arc<Key>> {
        self.keys
            .iter()
            .filter(|key| id.is_none() || key.id.as_deref() == id)
            .cloned()
            .collect()
    }
}

/// Fetches the keys when the first token arrives, and from then on by the clock as well, so that
/// they do not grow old while nobody calls.
async fn keep_fresh(provider: Provider, known: watch::Sender<Known>, wanted: Arc<Notify>) {
    wanted.notified().await;
    loop {
        let fetched = timeout(FETCH_TIMEOUT, fetch_keys(&provider))
            .await
            .unwrap_or_else(|_| Err("no answer in time".into()));
        // Callers who asked during this fetch get its result, and need no further one.
        wanted.notified().now_or_never();
        let failure = fetched.as_ref().err().cloned();
        if let Some(failure) = &failure {
            tracing::warn!(
                issuer = provider.issuer.0,
                "cannot fetch the signing keys: {failure}"
            );
        }
        let pause = if failure.is_some() {
            RETRY_INTERVAL
        } else {
            MAX_AGE
        };
        known.send_modify(|known| {
            known.attempted_at = Some(Instant::now());
            known.failure = failure;
            if let Ok(keys) = fetched {
                known.keys = keys;
            }
        });
        sleep(MIN_INTERVAL).await;
        timeout(pause - MIN_INTERVAL, wanted.notified()).await.ok();
    }
}

async fn fetch_keys(provider: &Provider) -> Result<Vec<Arc<Key>>, String> {
    let fetch = async |url: &str| {
        get(provider, url)
            .await
            .map_err(|error| format!("{url}: {}", with_causes(&*error)))
    };

    let issuer = &provider.issuer.0;
    let base = issuer.trim_end_matches('/');
    let discovery = fetch(&format!("{base}/.well-known/openid-configuration")).await?;
    if discovery["issuer"] != *issuer {
        return Err(format!(
            "the provider calls itself {}; use just that as issuer",
            discovery["issuer"]
        ));
    }

    let url = discovery["jwks_uri"]
        .as_str()
        .ok_or("its discovery document has no jwks_uri")?;
    let set = fetch(url).await?;
    let keys = set["keys"].as_array().ok_or("its key set has no keys")?;
    Ok(keys.iter().filter_map(signing_key).collect())
}

/// A key set may also hold keys for encryption, or of unknown types. A symmetric key is left out as
/// well: once it is published, anyone can sign with it.
fn signing_key(entry: &Value) -> Option<Arc<Key>> {
    let mut jwk: Jwk = serde_json::from_value(entry.clone()).ok()?;
    if let AlgorithmParameters::RSA(rsa) = &mut jwk.algorithm {
        rsa.n = without_leading_zeros(&rsa.n)?;
        rsa.e = without_leading_zeros(&rsa.e)?;
    }

    let signs = matches!(
        jwk.common.public_key_use,
        None | Some(PublicKeyUse::Signature)
    );
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    (signs && !matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_))).then(|| {
        Arc::new(Key {
            id: jwk.common.key_id,
            key,
        })
    })
}

/// Java writes a sign byte in front of a number. Kubernetes accepts that, and our verifier would
/// not.
fn without_leading_zeros(number: &str) -> Option<String> {
    let bytes = URL_SAFE_NO_PAD.decode(number.trim_end_matches('=')).ok()?;
    let first = bytes.iter().position(|byte| *byte != 0)?;
    Some(URL_SAFE_NO_PAD.encode(&bytes[first..]))
}

async fn get(provider: &Provider, url: &str) -> Result<Value, BoxError> {
    let json = document::get(&url.parse()?, provider.certificate_authority.as_ref()).await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_byte_does_not_change_an_rsa_key() {
        let key = |modulus: &[u8]| {
            let modulus = URL_SAFE_NO_PAD.encode(modulus);
            let entry = serde_json::json!({"kty": "RSA", "n": modulus, "e": "AAEAAQ"});
            match signing_key(&entry).unwrap().key.kind() {
                jsonwebtoken::DecodingKeyKind::RsaModulusExponent { n, e } => {
                    (n.to_vec(), e.to_vec())
                }
                _ => panic!("it is no RSA key"),
            }
        };
        assert_eq!(key(&[0, 0x80, 1]), (vec![0x80, 1], vec![1, 0, 1]));
    }
}
