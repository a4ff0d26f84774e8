//! A provider's signing keys, found through its discovery document.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Error, Provider};
use crate::host::root_cause;

/// After this, keys are fetched again, so that one which the provider has withdrawn stops working.
const MAX_AGE: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key ID, so that alone must not let them flood the provider.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(super) struct Key {
    id: Option<String>,
    pub(super) key: DecodingKey,
}

#[derive(Default)]
pub(super) struct KeyCache {
    keys: RwLock<Vec<Arc<Key>>>,
    /// Locked for the length of a fetch.
    last_fetch: Mutex<Option<Fetch>>,
}

struct Fetch {
    at: Instant,
    failure: Option<String>,
}

impl KeyCache {
    /// The keys that may have signed a token with this key ID. While the provider is down, the last ones count.
    pub(super) async fn candidates(
        &self,
        provider: &Provider,
        id: Option<&str>,
    ) -> Result<Vec<Arc<Key>>, Error> {
        let known = self.matching(id);
        let (mut last_fetch, interval) = if known.is_empty() {
            (self.last_fetch.lock().await, MIN_INTERVAL)
        } else {
            // Whoever has a usable key need not queue behind another's fetch.
            let Ok(last_fetch) = self.last_fetch.try_lock() else { return Ok(known) };
            (last_fetch, MAX_AGE)
        };
        if last_fetch.as_ref().is_none_or(|fetch| fetch.at.elapsed() >= interval) {
            // Noted first, so that a caller who hangs up during the fetch still uses up the attempt.
            *last_fetch =
                Some(Fetch { at: Instant::now(), failure: Some("the last attempt was interrupted".into()) });
            *last_fetch = Some(Fetch { failure: self.refresh(provider).await, at: Instant::now() });
        }
        match (self.matching(id), last_fetch.as_ref().and_then(|fetch| fetch.failure.clone())) {
            (keys, Some(failure)) if keys.is_empty() => Err(Error::Unavailable(failure)),
            (keys, _) => Ok(keys),
        }
    }

    /// Returns why it failed, if it did.
    async fn refresh(&self, provider: &Provider) -> Option<String> {
        let fetched =
            tokio::time::timeout(FETCH_TIMEOUT, fetch_keys(provider)).await.context("no answer in time");
        match fetched.flatten() {
            Ok(keys) => {
                *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
                None
            }
            Err(error) => {
                tracing::warn!(issuer = provider.issuer, "cannot fetch the signing keys: {error:#}");
                Some(format!("{error:#}"))
            }
        }
    }

    fn matching(&self, id: Option<&str>) -> Vec<Arc<Key>> {
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        keys.iter().filter(|key| id.is_none() || key.id.as_deref() == id).cloned().collect()
    }
}

async fn fetch_keys(provider: &Provider) -> Result<Vec<Arc<Key>>> {
    let url = format!("{}/.well-known/openid-configuration", provider.issuer.trim_end_matches('/'));
    let discovery = get(provider, &url).await.context(url)?;
    ensure!(
        discovery["issuer"] == provider.issuer,
        "the provider calls itself {}; use just that as issuer",
        discovery["issuer"]
    );
    let url = discovery["jwks_uri"].as_str().context("its discovery document has no jwks_uri")?;
    let set = get(provider, url).await.with_context(|| url.to_owned())?;
    Ok(set["keys"].as_array().context("its key set has no keys")?.iter().filter_map(signing_key).collect())
}

/// A set may also hold keys for encryption, or of kinds that we do not know. A published secret proves nothing.
fn signing_key(entry: &Value) -> Option<Arc<Key>> {
    let jwk: Jwk = serde_json::from_value(entry.clone()).ok()?;
    let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    (signs && !matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_)))
        .then(|| Arc::new(Key { id: jwk.common.key_id, key }))
}

/// kube's client is an HTTPS client that we have anyway. It follows no redirects.
async fn get(provider: &Provider, url: &str) -> Result<Value> {
    let url: Uri = url.parse()?;
    ensure!(url.scheme_str() == Some("https"), "it is not an https URL");
    let mut config =
        kube::Config::new(format!("https://{}", url.authority().context("it has no host")?).parse()?);
    config.default_retry = false;
    config.root_cert = provider
        .certificate_authority
        .as_ref()
        .map(|bundle| bundle.certificates().iter().map(|der| der.to_vec()).collect());
    let request = Request::get(url.path_and_query().map_or("/", |target| target.as_str()))
        .body(kube::client::Body::empty())?;
    let response = kube::Client::try_from(config)?
        .send(request)
        .await
        .map_err(|error| anyhow!("{}", root_cause(&error)))?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES)
        .collect()
        .await
        .map_err(|error| anyhow!(error))?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}
