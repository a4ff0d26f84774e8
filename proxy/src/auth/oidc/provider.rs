//! An identity provider, and what it makes of a token's claims.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::Uri;
use kubeveil_certs::TrustBundle;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Verified, invalid};
use crate::settings::parsed;
use crate::{Error, Status, User};

/// An identity provider whose tokens count. It reads from a configuration file with its fields in
/// camel case.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Provider {
    /// Exactly as in the tokens' `iss`.
    pub issuer: Issuer,
    /// A token must name one of these.
    #[serde(deserialize_with = "audiences")]
    pub audiences: Vec<String>,
    /// For the provider's own TLS certificate, in place of the system's CAs.
    pub certificate_authority: Option<TrustBundle>,
    /// The claim that names the user: `sub` if none is given.
    pub user_claim: Option<String>,
    /// The claim that names the groups.
    pub groups_claim: Option<String>,
}

/// An `https` URL with no query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer(pub(super) String);

impl Provider {
    /// A provider under the system's CAs, whose users are named by `sub` and have no groups.
    pub fn new(issuer: Issuer, audiences: Vec<String>) -> Self {
        Self {
            issuer,
            audiences,
            certificate_authority: None,
            user_claim: None,
            groups_claim: None,
        }
    }

    /// Whether a token with these claims is meant for this entry. They need not be verified yet.
    pub(super) fn is_audience_of(&self, claims: &Value) -> bool {
        texts(&claims["aud"]).is_some_and(|named| {
            self.audiences
                .iter()
                .any(|ours| named.contains(&ours.as_str()))
        })
    }

    /// Reads verified claims.
    pub(super) fn read(&self, provider: usize, claims: Value) -> Result<Verified, Status> {
        let user_claim = self.user_claim.as_deref().unwrap_or("sub");
        // As the API server does: an address counts unless the provider says that it has not
        // checked it.
        if user_claim == "email"
            && claims
                .get("email_verified")
                .is_some_and(|verified| verified != true)
        {
            return Err(unusable("email_verified", "is not true"));
        }

        let groups = self
            .groups_claim
            .as_deref()
            .map(|claim| names(&claims, claim))
            .transpose()?;
        let user = User::new(one_name(&claims, user_claim)?, groups.unwrap_or_default());
        Ok(Verified {
            provider,
            user,
            issued_at: time(&claims, "iat")?,
            expires_at: time(&claims, "exp")?,
            claims,
        })
    }
}

impl FromStr for Issuer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.parse::<Uri>() {
            Ok(url) if url.scheme_str() == Some("https") && url.query().is_none() => {
                Ok(Self(text.into()))
            }
            _ => Err(Error::Issuer(text.into())),
        }
    }
}

impl<'de> Deserialize<'de> for Issuer {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |text| {
            text.parse().map_err(|error: Error| error.to_string())
        })
    }
}

fn audiences<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let audiences = Some(Vec::deserialize(input)?).filter(|audiences| !audiences.is_empty());
    audiences.ok_or_else(|| serde::de::Error::custom("an oidc entry needs at least one audience"))
}

pub(super) fn one_name<'a>(claims: &'a Value, claim: &str) -> Result<&'a str, Status> {
    match names(claims, claim)?[..] {
        [name] => Ok(name),
        _ => Err(unusable(claim, "must hold exactly one name")),
    }
}

fn names<'a>(claims: &'a Value, claim: &str) -> Result<Vec<&'a str>, Status> {
    let names = texts(&claims[claim])
        .ok_or_else(|| unusable(claim, "is neither text nor a list of texts"))?;
    if !names.iter().all(|name| User::is_ordinary_name(name)) {
        let why = "has an empty or malformed name, or one that starts with kubeveil: or system:";
        return Err(unusable(claim, why));
    }
    Ok(names)
}

fn time(claims: &Value, claim: &str) -> Result<SystemTime, Status> {
    claims[claim]
        .as_f64()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .and_then(|since_epoch| UNIX_EPOCH.checked_add(since_epoch))
        .ok_or_else(|| unusable(claim, "is missing, or no time"))
}

/// A claim that is absent, one text, or a list of them.
fn texts(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        other => Some(vec![other.as_str()?]),
    }
}

fn unusable(claim: &str, why: &str) -> Status {
    invalid(format!("its claim {claim} {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The claim `org`, and the user.
    fn identity(changes: Value) -> Result<(String, User), Status> {
        let entry = json!({
            "issuer": "https://a.test",
            "audiences": ["k"],
            "userClaim": "email",
            "groupsClaim": "teams",
        });
        let mut claims =
            json!({"org": "acme", "email": "ann@a.test", "teams": ["dev"], "iat": 1, "exp": 2});
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        let verified = serde_json::from_value::<Provider>(entry)
            .unwrap()
            .read(0, claims)?;
        Ok((verified.name_in("org")?.to_owned(), verified.user))
    }

    #[test]
    fn a_claim_may_be_one_text_or_a_list() {
        let found = identity(json!({"org": ["acme"], "teams": "ops"})).unwrap();
        assert_eq!(found, ("acme".into(), User::new("ann@a.test", ["ops"])));
        assert!(
            identity(json!({"teams": null}))
                .unwrap()
                .1
                .groups
                .is_empty()
        );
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
            ("iat", json!(null)),
        ] {
            let refusal = identity(json!({claim: value})).unwrap_err();
            assert!(
                refusal.message().contains(&format!("claim {claim} ")),
                "{refusal:?}"
            );
        }
    }
}
