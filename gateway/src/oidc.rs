//! Which tenant an OIDC token is for.

use kubeveil_certs::TrustBundle;
use kubeveil_proxy::oidc::{self, Issuer, Verified};
use kubeveil_proxy::{Status, Token};
use serde::Deserialize;

use crate::config::checked;
use crate::tenant::TenantName;

/// An entry of the configuration's `oidc` list.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Entry")]
pub(crate) struct Provider {
    tokens: oidc::Provider,
    tenant: TenantSource,
}

#[derive(Clone, Debug, PartialEq)]
enum TenantSource {
    Fixed(TenantName),
    Claim(String),
}

/// Not by `serde(flatten)`, which would let unknown keys pass and lose the lines of errors.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    issuer: Issuer,
    audiences: Vec<String>,
    certificate_authority: Option<TrustBundle>,
    #[serde(default, deserialize_with = "checked::tenant")]
    tenant: Option<TenantName>,
    tenant_claim: Option<String>,
    user_claim: Option<String>,
    groups_claim: Option<String>,
}

impl TryFrom<Entry> for Provider {
    type Error = &'static str;

    fn try_from(entry: Entry) -> Result<Self, Self::Error> {
        if entry.audiences.is_empty() {
            return Err("an oidc entry needs at least one audience");
        }
        let tenant = match (entry.tenant, entry.tenant_claim) {
            (Some(name), None) => TenantSource::Fixed(name),
            (None, Some(claim)) => TenantSource::Claim(claim),
            _ => return Err("an oidc entry needs either tenant or tenantClaim"),
        };
        let mut tokens = oidc::Provider::new(entry.issuer, entry.audiences);
        tokens.certificate_authority = entry.certificate_authority;
        (tokens.user_claim, tokens.groups_claim) = (entry.user_claim, entry.groups_claim);
        Ok(Self { tokens, tenant })
    }
}

pub(crate) struct Verifier {
    tokens: oidc::Verifier,
    providers: Vec<Provider>,
}

impl Verifier {
    pub(crate) fn new(providers: &[Provider]) -> Self {
        Self {
            tokens: oidc::Verifier::new(providers.iter().map(|provider| provider.tokens.clone())),
            providers: providers.to_vec(),
        }
    }

    pub(crate) fn is_for(&self, providers: &[Provider]) -> bool {
        self.providers == providers
    }

    /// Returns `None` for a token that does not claim to come from a configured issuer.
    pub(crate) async fn verify(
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
