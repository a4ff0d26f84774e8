//! Which tenant an OIDC token is for.

use kubeveil_proxy::oidc::{self, Verified};
use kubeveil_proxy::{Status, Token};

use crate::model::config::{OidcProvider, TenantSource};
use crate::model::tenant::TenantName;

pub(super) struct Verifier {
    tokens: oidc::Verifier,
    providers: Vec<OidcProvider>,
}

impl Verifier {
    pub(super) fn new(providers: &[OidcProvider]) -> Self {
        Self {
            tokens: oidc::Verifier::new(providers.iter().map(|provider| provider.tokens.clone())),
            providers: providers.to_vec(),
        }
    }

    pub(super) fn is_for(&self, providers: &[OidcProvider]) -> bool {
        self.providers == providers
    }

    /// Returns `None` for a token that does not claim to come from a configured issuer.
    pub(super) async fn verify(
        &self,
        token: &Token,
    ) -> Result<Option<(TenantName, Verified)>, Status> {
        let Some(verified) = self.tokens.verify(token).await? else {
            return Ok(None);
        };
        let tenant = match &self.providers[verified.provider].tenant {
            TenantSource::Fixed(name) => name.clone(),
            TenantSource::Claim(claim) => verified.name_in(claim)?.parse().map_err(|_| {
                Status::unauthorized(format!(
                    "the OIDC token is refused: its claim {claim} is no tenant's name"
                ))
            })?,
        };
        Ok(Some((tenant, verified)))
    }
}
