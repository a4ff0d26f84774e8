//! What new tenants can start from.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::model::tenant::TenantSpec;

const LONGEST_TTL: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Template {
    /// So that a pipeline cannot take the name of a team that comes later.
    pub(crate) name_prefix: String,
    /// How far ahead an expiry can be, at any time.
    #[serde(rename = "maxTTL", deserialize_with = "ttl")]
    pub(crate) max_ttl: Option<Duration>,
    #[serde(deserialize_with = "spec")]
    pub(crate) spec: TenantSpec,
}

fn ttl<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let ttl = humantime::parse_duration(&String::deserialize(input)?).map_err(D::Error::custom)?;
    if ttl.is_zero() || ttl > LONGEST_TTL {
        return Err(D::Error::custom(
            "maxTTL must be above 0 and at most 100 years",
        ));
    }
    Ok(Some(ttl))
}

/// The host would drop a misspelt field without a word.
fn spec<'de, D: Deserializer<'de>>(input: D) -> Result<TenantSpec, D::Error> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| unknown = Some(path.to_string());
    // The inherent function, which fails on a bad value. The trait's would give an unreadable spec.
    let spec = TenantSpec::deserialize(serde_ignored::Deserializer::new(input, &mut note))?;
    if let Some(field) = unknown {
        return Err(D::Error::custom(format!(
            "a Tenant's spec has no field `{field}`"
        )));
    }

    if spec.template.is_some()
        || spec.owner.is_some()
        || spec.expires_at.is_some()
        || spec.protected
    {
        return Err(D::Error::custom(
            "a template cannot set template, owner, expiresAt or protected",
        ));
    }
    if spec.inherited.is_some() {
        return Err(D::Error::custom(
            "a template cannot set inherited, which the gateway writes",
        ));
    }
    Ok(spec)
}
