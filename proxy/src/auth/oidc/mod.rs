//! Authentication by OpenID Connect ID tokens. It needs the feature `oidc`.

mod keys;
mod provider;

use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation, dangerous};
use serde_json::Value;

use self::keys::KeyCache;
pub use self::provider::{Issuer, Provider};
use crate::{Proof, Status, Token, User};

/// How far the provider's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Checks tokens against its providers. It contacts one only when its first token arrives, so a
/// provider that is down keeps nobody else out.
#[derive(Default)]
pub struct Verifier(Vec<(Provider, KeyCache)>);

/// What a valid token says.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verified {
    /// The position of its provider among those of the [`Verifier`].
    pub provider: usize,
    /// The user and groups, all with [ordinary names](User::is_ordinary_name).
    pub user: User,
    /// The claim `iat`.
    pub issued_at: SystemTime,
    /// The claim `exp`.
    pub expires_at: SystemTime,
    claims: Value,
}

impl Verified {
    /// The one ordinary name that a further claim holds, or 401.
    pub fn name_in(&self, claim: &str) -> Result<&str, Status> {
        provider::one_name(&self.claims, claim)
    }

    /// For revocation, and for the end of its streams.
    pub fn proof(&self) -> Proof {
        Proof::Issued {
            user: self.user.name.clone(),
            issued_at: self.issued_at,
            expires_at: self.expires_at,
        }
    }
}

impl Verifier {
    /// Call it within a tokio runtime. Of an issuer's providers, the first with a matching audience
    /// counts.
    pub fn new(providers: impl IntoIterator<Item = Provider>) -> Self {
        Self(
            providers
                .into_iter()
                .map(|provider| (provider.clone(), KeyCache::new(provider)))
                .collect(),
        )
    }

    /// Returns `None` for a token that does not claim to come from one of the issuers. A bad one
    /// gets 401, and 503 if its provider's keys cannot be fetched. No message holds the token.
    pub async fn verify(&self, token: &Token) -> Result<Option<Verified>, Status> {
        if self.0.is_empty() {
            return Ok(None);
        }

        // The unverified claims only pick the provider whose keys must then verify the token.
        let Ok(claimed) = dangerous::insecure_decode::<Value>(token.expose()) else {
            return Ok(None);
        };

        let is_issuer = |provider: &Provider| claimed.claims["iss"] == provider.issuer.0;
        if !self.0.iter().any(|(provider, _)| is_issuer(provider)) {
            return Ok(None);
        }

        let mut entries = self.0.iter().enumerate();
        let entry = entries.find(|(_, (provider, _))| {
            is_issuer(provider) && provider.is_audience_of(&claimed.claims)
        });
        let (index, (provider, keys)) =
            entry.ok_or_else(|| invalid("it is meant for another audience"))?;

        let claims = verified_claims(token.expose(), &claimed.header, provider, keys).await?;
        let verified = provider.read(index, claims)?;
        let now = SystemTime::now();
        if verified.expires_at <= now {
            return Err(expired());
        }

        // A token from the future would outlast any revocation that comes before its time of issue.
        if verified.issued_at > now + CLOCK_SKEW {
            return Err(invalid("it was issued in the future"));
        }
        Ok(Some(verified))
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_list()
            .entries(self.0.iter().map(|(provider, _)| provider))
            .finish()
    }
}

/// The header may pick the algorithm: the keys are all asymmetric, and one of another family is
/// refused.
async fn verified_claims(
    token: &str,
    header: &Header,
    provider: &Provider,
    keys: &KeyCache,
) -> Result<Value, Status> {
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&provider.issuer.0]);
    validation.set_audience(&provider.audiences);
    validation.set_required_spec_claims(&["aud", "exp", "iss"]);
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW.as_secs();

    for candidate in keys.candidates(header.kid.as_deref()).await? {
        match jsonwebtoken::decode::<Value>(token, &candidate.key, &validation)
            .map_err(|error| error.into_kind())
        {
            Ok(verified) => return Ok(verified.claims),
            Err(ErrorKind::ExpiredSignature) => return Err(expired()),
            Err(ErrorKind::ImmatureSignature) => return Err(invalid("it is not valid yet")),
            Err(ErrorKind::MissingRequiredClaim(claim)) => {
                return Err(invalid(format!("it has no claim {claim}")));
            }
            Err(_) => {}
        }
    }
    Err(invalid("none of the provider's keys verifies it"))
}

fn expired() -> Status {
    invalid("it has expired")
}

fn invalid(why: impl std::fmt::Display) -> Status {
    Status::unauthorized(format!("the OIDC token is refused: {why}"))
}
