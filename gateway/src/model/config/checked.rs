//! Values that are checked while they are read, so that the YAML parser can add their line to an
//! error.

use ipnet::IpNet;
use kubeveil_program::dns_names::is_label;
use kubeveil_program::parsed;
use kubeveil_translate::{Holds, Rule, Rules};
use serde::Deserialize;
use serde::de::Deserializer;

use crate::model::crd_budget::CrdBudget;
use crate::model::tenant::TenantName;

/// Sharing anything in these would let tenants rule the gateway or the host.
const UNSHARABLE_GROUPS: [&str; 2] = ["kubeveil.dev", "rbac.authorization.k8s.io"];

pub(super) fn api_group<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, |group| {
        if !group.contains('.') || !group.split('.').all(is_label) {
            return Err(format!(
                "{group:?} is not the API group of a custom resource, like cert-manager.io"
            ));
        }
        if UNSHARABLE_GROUPS.contains(&group) {
            return Err(format!("{group} cannot be shared with tenants"));
        }
        Ok(group.into())
    })
}

pub(super) fn resource<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, |resource| {
        if is_label(resource) || resource == "*" {
            Ok(resource.into())
        } else {
            Err(format!(
                "{resource:?} is not a resource's lower-case plural, like certificates"
            ))
        }
    })
}

pub(super) fn field_path<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, |path| {
        match Rules::with_custom([Rule::new("samples.example.com", path, Holds::Namespace)]) {
            Ok(_) => Ok(path.into()),
            Err(error) => Err(error.to_string()),
        }
    })
}

pub(super) fn namespaces<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Item(#[serde(deserialize_with = "namespace")] String);
    Ok(Vec::<Item>::deserialize(input)?
        .into_iter()
        .map(|item| item.0)
        .collect())
}

pub(super) fn cidrs<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Item(#[serde(deserialize_with = "cidr")] IpNet);
    Ok(Vec::<Item>::deserialize(input)?
        .into_iter()
        .map(|item| item.0)
        .collect())
}

pub(super) fn tenant<'de, D: Deserializer<'de>>(input: D) -> Result<Option<TenantName>, D::Error> {
    parsed(input, |name| {
        name.parse::<TenantName>()
            .map(Some)
            .map_err(|error| error.to_string())
    })
}

/// A key with no value must not mean all tenants.
pub(super) fn tenants<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Item(#[serde(deserialize_with = "tenant")] Option<TenantName>);

    let names = Vec::<Item>::deserialize(input)?.into_iter();
    Ok(Some(
        names.filter_map(|item| Some(item.0?.to_string())).collect(),
    ))
}

/// A misspelt limit must not leave the default in force.
pub(super) fn crd_budget<'de, D: Deserializer<'de>>(input: D) -> Result<CrdBudget, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        count: Option<u32>,
        mebibytes: Option<u32>,
    }

    let Strict { count, mebibytes } = Strict::deserialize(input)?;
    Ok(CrdBudget { count, mebibytes })
}

fn namespace<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    parsed(input, |name| {
        is_label(name)
            .then(|| name.into())
            .ok_or_else(|| format!("{name:?} is no namespace name"))
    })
}

fn cidr<'de, D: Deserializer<'de>>(input: D) -> Result<IpNet, D::Error> {
    parsed(input, |text| match text.parse::<IpNet>() {
        Ok(range) if range == range.trunc() => Ok(range),
        Ok(range) => Err(format!(
            "{text} has bits set beyond its prefix; write {}",
            range.trunc()
        )),
        Err(_) => Err(format!("{text:?} is not an address range, like 10.0.0.0/8")),
    })
}
