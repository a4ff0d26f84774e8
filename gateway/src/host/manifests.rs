//! The objects that `init` installs, as pure functions of the [`Rules`].

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policies::Policies;
use crate::config::{Config, Network};

const SHARED_SUBRESOURCES: [&str; 4] = ["", "/finalizers", "/scale", "/status"];

/// The part of the configuration that the host enforces. It is recorded there, so that `init` keeps
/// it and all replicas follow the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rules {
    /// Pairs of API group and resource.
    shared_resources: Vec<(String, String)>,
    blocked_cidrs: Vec<String>,
    #[serde(default)]
    allowed_namespaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allowed_cidrs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dns_servers: Vec<String>,
}

impl From<&Config> for Rules {
    fn from(config: &Config) -> Self {
        let shared = config.shared_resources.iter();
        Self {
            shared_resources: shared
                .map(|shared| (shared.group.clone(), shared.resource.clone()))
                .collect(),
            blocked_cidrs: config
                .network
                .blocked_cidrs
                .iter()
                .map(ToString::to_string)
                .collect(),
            allowed_namespaces: config.network.allowed_namespaces.clone(),
            allowed_cidrs: config
                .network
                .allowed_cidrs
                .iter()
                .map(ToString::to_string)
                .collect(),
            dns_servers: config
                .network
                .dns_servers
                .iter()
                .map(ToString::to_string)
                .collect(),
        }
    }
}

impl Rules {
    pub(crate) fn shared_resources(&self) -> &[(String, String)] {
        &self.shared_resources
    }

    pub(crate) fn network(&self) -> Result<Network> {
        let parse = |ranges: &[String]| {
            ranges
                .iter()
                .map(|range| range.parse())
                .collect::<Result<_, _>>()
        };
        Ok(Network {
            allowed_namespaces: self.allowed_namespaces.clone(),
            blocked_cidrs: parse(&self.blocked_cidrs)?,
            allowed_cidrs: parse(&self.allowed_cidrs)?,
            dns_servers: parse(&self.dns_servers)?,
        })
    }

    /// Whether tenants may use this resource in their namespaces.
    pub(crate) fn offers(&self, group: &str, plural: &str) -> Result<bool> {
        let role: ClusterRole = serde_json::from_value(self.render()?.0)?;
        let lists = |items: &Option<Vec<String>>, wanted: &str| {
            items.iter().flatten().any(|item| item == wanted)
        };
        Ok(role
            .rules
            .iter()
            .flatten()
            .any(|rule| lists(&rule.api_groups, group) && lists(&rule.resources, plural)))
    }

    /// What tenants can make, as `GROUP/RESOURCE[/SUBRESOURCE]`.
    pub(crate) fn writable(&self) -> Result<Vec<String>> {
        let role: ClusterRole = serde_json::from_value(self.render()?.0)?;
        Ok(writable(&role.rules.unwrap_or_default()))
    }

    /// The admins' role, and the admission policies that go with it.
    pub(super) fn render(&self) -> Result<(Value, Policies)> {
        let mut role: ClusterRole =
            serde_saphyr::from_str(include_str!("../../manifests/admin-role.yaml"))?;
        let rules = role.rules.get_or_insert_default();
        rules.extend(self.shared_resources.iter().map(|(group, resource)| {
            PolicyRule {
                api_groups: Some(vec![group.clone()]),
                resources: Some(
                    SHARED_SUBRESOURCES
                        .map(|subresource| format!("{resource}{subresource}"))
                        .into(),
                ),
                verbs: vec!["*".into()],
                ..Default::default()
            }
        }));
        let policies = Policies::render(&writable(rules), &self.network()?)?;
        Ok((serde_json::to_value(role)?, policies))
    }
}

/// What does not depend on the configuration.
pub(super) fn fixed() -> Result<Vec<Value>> {
    let mut objects = vec![serde_saphyr::from_str(include_str!(
        "../../manifests/crd.yaml"
    ))?];
    objects.extend(serde_saphyr::from_multiple::<Value>(include_str!(
        "../../manifests/gateway.yaml"
    ))?);
    Ok(objects)
}

/// Everything that `init` applies, except for the generated Secret and the gateway's record.
pub(crate) fn all_manifests(rules: &Rules) -> Result<Vec<Value>> {
    let (role, policies) = rules.render()?;
    Ok(fixed()?
        .into_iter()
        .chain(policies.objects)
        .chain([role])
        .collect())
}

/// What the account of `serve` must be allowed.
pub(crate) fn gateway_rights() -> Result<Vec<PolicyRule>> {
    let role = fixed()?
        .into_iter()
        .find(|object| object["kind"] == "ClusterRole");
    let role: ClusterRole =
        serde_json::from_value(role.context("the manifests lack the gateway's role")?)?;
    Ok(role.rules.unwrap_or_default())
}

fn writable(rules: &[PolicyRule]) -> Vec<String> {
    let mut writable = Vec::new();
    for rule in rules.iter().filter(|rule| {
        rule.verbs
            .iter()
            .any(|verb| verb == "*" || verb == "create")
    }) {
        for group in rule.api_groups.iter().flatten() {
            writable.extend(
                rule.resources
                    .iter()
                    .flatten()
                    .map(|resource| format!("{group}/{resource}")),
            );
        }
    }
    writable
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_is_filled_in() {
        let manifests = all_manifests(&Rules::from(&Config::default())).unwrap();
        let policies = manifests
            .iter()
            .filter(|object| object["kind"] == "ValidatingAdmissionPolicy");
        let texts: Vec<_> = policies.map(Value::to_string).collect();
        assert!(!texts.is_empty());
        assert_eq!(
            texts.iter().find(|text| text
                .split('$')
                .skip(1)
                .any(|after| after.starts_with(char::is_uppercase))),
            None
        );
    }

    #[test]
    fn the_admins_hold_no_right_that_reaches_past_a_namespace() {
        let (role, _) = Rules::from(&Config::default()).render().unwrap();
        let rules = serde_json::from_value::<ClusterRole>(role)
            .unwrap()
            .rules
            .unwrap();
        for rule in &rules {
            let resources = rule.resources.as_ref().unwrap();
            assert!(resources.iter().all(|resource| !resource.contains('*')));
            let only_reads = rule
                .verbs
                .iter()
                .all(|verb| matches!(&**verb, "get" | "list" | "watch"));
            assert!(
                only_reads
                    || resources
                        .iter()
                        .all(|resource| !resource.starts_with("namespaces"))
            );
            assert!(
                !resources.contains(&"roles".into()) || rule.verbs.iter().all(|verb| verb != "*")
            );
        }
        for resource in [
            "/bindings",
            "/pods/binding",
            "/pods/status",
            "/services/status",
            "/resourcequotas/status",
        ] {
            assert!(!writable(&rules).contains(&resource.into()), "{resource}");
        }
    }
}
