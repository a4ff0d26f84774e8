//! The `oidc` section.

use kubeveil_certs::TrustBundle;
use kubeveil_proxy::oidc::{self, Issuer};
use serde::Deserialize;

use super::checked;
use crate::model::tenant::TenantName;

/// An entry of the configuration's `oidc` list.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Entry")]
pub(crate) struct OidcProvider {
    pub(crate) tokens: oidc::Provider,
    pub(crate) tenant: TenantSource,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TenantSource {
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

impl TryFrom<Entry> for OidcProvider {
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
        tokens.user_claim = entry.user_claim;
        tokens.groups_claim = entry.groups_claim;
        Ok(Self { tokens, tenant })
    }
}
