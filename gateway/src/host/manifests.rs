//! The objects that `init` installs, as pure functions of the [`HostRules`].

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use serde_json::Value;

use super::policies::Policies;
use crate::model::host_rules::HostRules;

/// The admins' role, and the admission policies that go with it.
pub(super) fn render(rules: &HostRules) -> Result<(Value, Policies)> {
    let resources = rules.namespaced()?;
    let policies = Policies::render(&resources.writable(), &rules.network()?)?;
    Ok((serde_json::to_value(resources.admin_role())?, policies))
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
pub(crate) fn all_manifests(rules: &HostRules) -> Result<Vec<Value>> {
    let (role, policies) = render(rules)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config::Config;
    use crate::model::schema::Namespaced;

    #[test]
    fn every_placeholder_is_filled_in() {
        let manifests = all_manifests(&HostRules::from(&Config::default())).unwrap();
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
        let (role, _) = render(&HostRules::from(&Config::default())).unwrap();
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
            assert!(
                !Namespaced::new(Vec::new())
                    .unwrap()
                    .writable()
                    .contains(&resource.into()),
                "{resource}"
            );
        }
    }
}
