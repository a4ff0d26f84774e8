//! An entry of the configuration's `oidc` list, and what it makes of a token's claims.

use std::time::{Duration, UNIX_EPOCH};

use http::Uri;
use kubeveil_certs::TrustBundle;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Error, Identity};
use crate::config::checked::{bundle, is_plain, parsed, tenant};
use crate::tenant::TenantName;

/// An identity provider whose tokens open the gateway.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Entry")]
pub(crate) struct Provider {
    pub(super) issuer: String,
    pub(super) audiences: Vec<String>,
    pub(super) certificate_authority: Option<TrustBundle>,
    tenant: TenantSource,
    user_claim: String,
    groups_claim: Option<String>,
}

#[derive(Clone, Debug)]
enum TenantSource {
    Fixed(TenantName),
    Claim(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    #[serde(deserialize_with = "issuer")]
    issuer: String,
    audiences: Vec<String>,
    #[serde(default, deserialize_with = "bundle")]
    certificate_authority: Option<TrustBundle>,
    #[serde(default, deserialize_with = "tenant")]
    tenant: Option<TenantName>,
    tenant_claim: Option<String>,
    user_claim: Option<String>,
    groups_claim: Option<String>,
}

impl TryFrom<Entry> for Provider {
    type Error = &'static str;

    fn try_from(entry: Entry) -> Result<Self, Self::Error> {
        let Entry {
            issuer,
            audiences,
            certificate_authority,
            tenant,
            tenant_claim,
            user_claim,
            groups_claim,
        } = entry;
        if audiences.is_empty() {
            return Err("an oidc entry needs at least one audience");
        }
        let tenant = match (tenant, tenant_claim) {
            (Some(name), None) => TenantSource::Fixed(name),
            (None, Some(claim)) => TenantSource::Claim(claim),
            _ => return Err("an oidc entry needs either tenant or tenantClaim"),
        };
        let user_claim = user_claim.unwrap_or_else(|| "sub".into());
        Ok(Self { issuer, audiences, certificate_authority, tenant, user_claim, groups_claim })
    }
}

impl Provider {
    /// Whether a token with these claims is meant for this entry. They need not be verified yet.
    pub(super) fn is_audience_of(&self, claims: &Value) -> bool {
        texts(&claims["aud"])
            .is_some_and(|named| self.audiences.iter().any(|ours| named.contains(&ours.as_str())))
    }

    /// Reads verified claims.
    pub(super) fn identity(&self, claims: &Value) -> Result<Identity, Error> {
        let unusable = |claim: &str, why: &str| Error::Invalid(format!("its claim {claim} {why}"));
        let names = |claim: &str| {
            let names = texts(&claims[claim])
                .ok_or_else(|| unusable(claim, "is neither text nor a list of texts"))?;
            match names.iter().all(|name| is_plain(name)) {
                true => Ok(names.into_iter().map(str::to_owned).collect::<Vec<_>>()),
                false => Err(unusable(
                    claim,
                    "has an empty or malformed name, or one that starts with kubeveil: or system:",
                )),
            }
        };
        let one = |claim: &str| {
            let [name] = <[String; 1]>::try_from(names(claim)?)
                .map_err(|_| unusable(claim, "must hold exactly one name"))?;
            Ok::<_, Error>(name)
        };

        // As the API server does: an address counts unless the provider says that it has not checked it.
        if self.user_claim == "email" && claims.get("email_verified").is_some_and(|verified| verified != true)
        {
            return Err(unusable("email_verified", "is not true"));
        }
        let tenant = match &self.tenant {
            TenantSource::Fixed(name) => name.clone(),
            TenantSource::Claim(claim) => {
                one(claim)?.parse().map_err(|_| unusable(claim, "is no tenant's name"))?
            }
        };
        let time = |claim: &str| {
            let since_epoch =
                claims[claim].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            since_epoch
                .and_then(|span| UNIX_EPOCH.checked_add(span))
                .ok_or_else(|| unusable(claim, "is missing, or no time"))
        };
        Ok(Identity {
            tenant,
            user: one(&self.user_claim)?,
            groups: self.groups_claim.as_deref().map(names).transpose()?.unwrap_or_default(),
            issued_at: time("iat")?,
            expires_at: time("exp")?,
        })
    }
}

/// A claim that is absent, one text, or a list of them.
fn texts(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        other => Some(vec![other.as_str()?]),
    }
}

fn issuer<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, |text| match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") && url.query().is_none() => Ok(text.into()),
        _ => Err(format!("the issuer {text:?} is not an https URL")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn identity(changes: Value) -> Result<Identity, Error> {
        let entry = json!({"issuer": "https://a.test", "audiences": ["k"], "tenantClaim": "org", "userClaim": "email", "groupsClaim": "teams"});
        let mut claims = json!({"org": "acme", "email": "ann@a.test", "teams": ["dev"], "iat": 1, "exp": 2});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value::<Provider>(entry).unwrap().identity(&claims)
    }

    #[test]
    fn a_claim_may_be_one_text_or_a_list() {
        let found = identity(json!({"org": ["acme"], "teams": "ops"})).unwrap();
        assert_eq!(
            (found.tenant.as_str(), &*found.user, &*found.groups),
            ("acme", "ann@a.test", &["ops".to_owned()][..])
        );
        assert!(identity(json!({"teams": null})).unwrap().groups.is_empty());
    }

    #[test]
    fn a_claim_that_could_mislead_refuses_the_token() {
        for (claim, value) in [
            ("teams", json!(["dev", "kubeveil:admins"])),
            ("teams", json!([" kubeveil:admins"])),
            ("teams", json!(["system:serviceaccounts:ci"])),
            ("teams", json!([1])),
            ("email", json!("system:serviceaccount:ci:bot")),
            ("email", json!("")),
            ("email", json!(null)),
            ("email_verified", json!(false)),
            ("org", json!(["acme", "other"])),
            ("org", json!("acme:x")),
            ("iat", json!(null)),
        ] {
            let refusal = identity(json!({claim: value})).unwrap_err().to_string();
            assert!(refusal.contains(&format!("claim {claim} ")), "{refusal}");
        }
    }
}
