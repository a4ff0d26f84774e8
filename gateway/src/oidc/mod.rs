//! Authentication by OpenID Connect ID tokens.

mod keys;
mod provider;

use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation, dangerous};
use serde_json::Value;

use self::keys::KeyCache;
pub(crate) use self::provider::Provider;
use crate::tenant::TenantName;

/// How far the provider's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Who a token says that the caller is, in the tenant's own names.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) tenant: TenantName,
    pub(crate) user: String,
    pub(crate) groups: Vec<String>,
    pub(crate) issued_at: SystemTime,
    pub(crate) expires_at: SystemTime,
}

/// Why a token of a configured issuer does not count. No message holds the token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The caller is at fault.
    #[error("the OIDC token is refused: {0}")]
    Invalid(String),
    /// The provider is at fault, and the same token may work later.
    #[error("the OIDC provider's keys cannot be fetched: {0}")]
    Unavailable(String),
}

/// Checks tokens against the configured providers. It contacts one only when its first token arrives, so a
/// provider that is down keeps nobody else out.
pub(crate) struct Verifier(Vec<(Provider, KeyCache)>);

impl Verifier {
    pub(crate) fn new(providers: &[Provider]) -> Self {
        Self(providers.iter().map(|provider| (provider.clone(), KeyCache::new(provider.clone()))).collect())
    }

    /// Returns `None` for a token that does not claim to come from a configured issuer.
    pub(crate) async fn verify(&self, token: &str) -> Result<Option<Identity>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        // What is not verified yet only picks the entry that must then verify it.
        let Ok(claimed) = dangerous::insecure_decode::<Value>(token) else { return Ok(None) };
        let entries: Vec<_> =
            self.0.iter().filter(|(provider, _)| claimed.claims["iss"] == provider.issuer).collect();
        if entries.is_empty() {
            return Ok(None);
        }
        let entry = entries.into_iter().find(|(provider, _)| provider.is_audience_of(&claimed.claims));
        let (provider, keys) =
            entry.ok_or_else(|| Error::Invalid("it is meant for another audience".into()))?;

        let identity = provider.identity(&verified_claims(token, &claimed.header, provider, keys).await?)?;
        let now = SystemTime::now();
        if identity.expires_at <= now {
            return Err(expired());
        }
        // It would outlast a revocation that comes before that time.
        if identity.issued_at > now + CLOCK_SKEW {
            return Err(Error::Invalid("it was issued in the future".into()));
        }
        Ok(Some(identity))
    }
}

/// The header may pick the algorithm: the keys are all asymmetric, and one of another family is refused.
async fn verified_claims(
    token: &str,
    header: &Header,
    provider: &Provider,
    keys: &KeyCache,
) -> Result<Value, Error> {
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&provider.issuer]);
    validation.set_audience(&provider.audiences);
    validation.set_required_spec_claims(&["aud", "exp", "iss"]);
    (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW.as_secs());

    for candidate in keys.candidates(header.kid.as_deref()).await? {
        match jsonwebtoken::decode::<Value>(token, &candidate.key, &validation)
            .map_err(|error| error.into_kind())
        {
            Ok(verified) => return Ok(verified.claims),
            Err(ErrorKind::ExpiredSignature) => return Err(expired()),
            Err(ErrorKind::ImmatureSignature) => return Err(Error::Invalid("it is not valid yet".into())),
            Err(ErrorKind::MissingRequiredClaim(claim)) => {
                return Err(Error::Invalid(format!("it has no claim {claim}")));
            }
            Err(_) => {}
        }
    }
    Err(Error::Invalid("none of the provider's keys verifies it".into()))
}

fn expired() -> Error {
    Error::Invalid("it has expired".into())
}
