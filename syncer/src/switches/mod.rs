//! Which kinds are synced.

mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use kubeveil_controller::Resource;
use kubeveil_program::parsed;
use serde::{Deserialize, Deserializer};

pub(crate) use self::view::View;
use crate::resources::*;

/// A name that `--sync` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Switch {
    Pods,
    Services,
    Endpoints,
    ConfigMaps,
    Secrets,
    Claims,
    Events,
    FakeNodes,
    FakeVolumes,
    Ingresses,
    NetworkPolicies,
    DisruptionBudgets,
    ServiceAccounts,
    PriorityClasses,
    StorageClasses,
    Volumes,
    Nodes,
    HostStorageClasses,
    IngressClasses,
}

/// Each switch, its name, and whether it is on by default.
const SWITCHES: [(Switch, &str, bool); 19] = [
    (Switch::Pods, "pods", true),
    (Switch::Services, "services", true),
    (Switch::Endpoints, "endpoints", true),
    (Switch::ConfigMaps, "configmaps", true),
    (Switch::Secrets, "secrets", true),
    (Switch::Claims, "persistentvolumeclaims", true),
    (Switch::Events, "events", true),
    (Switch::FakeNodes, "fake-nodes", true),
    (Switch::FakeVolumes, "fake-persistentvolumes", true),
    (Switch::Ingresses, "ingresses", false),
    (Switch::NetworkPolicies, "networkpolicies", false),
    (Switch::DisruptionBudgets, "poddisruptionbudgets", false),
    (Switch::ServiceAccounts, "serviceaccounts", false),
    (Switch::PriorityClasses, "priorityclasses", false),
    (Switch::StorageClasses, "storageclasses", false),
    (Switch::Volumes, "persistentvolumes", false),
    (Switch::Nodes, "nodes", false),
    (Switch::HostStorageClasses, "hoststorageclasses", false),
    (Switch::IngressClasses, "ingressclasses", false),
];

impl Switch {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        SWITCHES.iter().map(|row| row.0)
    }

    /// Also the name of its module.
    pub(crate) fn name(self) -> &'static str {
        SWITCHES
            .iter()
            .find(|row| row.0 == self)
            .map_or("", |row| row.1)
    }

    /// The resource that it copies to the host.
    pub(crate) fn copied(self) -> Option<Resource> {
        let resource = match self {
            Self::Pods => PODS,
            Self::Services => SERVICES,
            Self::Endpoints => ENDPOINTS,
            Self::ConfigMaps => CONFIG_MAPS,
            Self::Secrets => SECRETS,
            Self::Claims => CLAIMS,
            Self::Ingresses => INGRESSES,
            Self::NetworkPolicies => NETWORK_POLICIES,
            Self::DisruptionBudgets => DISRUPTION_BUDGETS,
            Self::ServiceAccounts => SERVICE_ACCOUNTS,
            Self::PriorityClasses => PRIORITY_CLASSES,
            Self::StorageClasses => STORAGE_CLASSES,
            Self::Volumes => VOLUMES,
            _ => return None,
        };
        Some(resource)
    }

    /// Whether its copies have state that new ones would lack.
    pub(crate) fn is_precious(self) -> bool {
        matches!(self, Self::Pods | Self::Claims | Self::Volumes)
    }
}

impl FromStr for Switch {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all()
            .find(|switch| switch.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                format!(
                    "unknown kind {name:?}; the kinds are {}",
                    SWITCHES.map(|row| row.1).join(", ")
                )
            })
    }
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, str::parse)
    }
}

/// The kinds that are on: the defaults, changed by a list such as `ingresses,-events`.
#[derive(Clone, Debug)]
pub(crate) struct Switches(BTreeSet<Switch>);

impl Switches {
    pub(crate) fn has(&self, switch: Switch) -> bool {
        self.0.contains(&switch)
    }

    pub(crate) fn changed_by(mut self, changes: &BTreeMap<Switch, bool>) -> Self {
        self.0.extend(changes.keys());
        self.0.retain(|switch| changes.get(switch) != Some(&false));
        self
    }

    pub(crate) fn check(self) -> Result<Self, String> {
        use Switch::*;
        let problem = if self.has(Pods) && !self.has(Services) {
            "pods need services, for cluster DNS"
        } else if self.has(Pods) && !self.has(Nodes) && !self.has(FakeNodes) {
            "pods need nodes or fake-nodes, to be bound to"
        } else if self.has(StorageClasses) && self.has(HostStorageClasses) {
            "storageclasses and hoststorageclasses exclude each other"
        } else {
            return Ok(self);
        };
        Err(problem.to_owned())
    }
}

impl FromStr for Switches {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let items = list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        let changes = items.map(|item| match item.strip_prefix('-') {
            Some(name) => name.parse().map(|switch| (switch, false)),
            None => item.parse().map(|switch| (switch, true)),
        });
        let defaults: Self = SWITCHES
            .iter()
            .filter(|row| row.2)
            .map(|row| row.0)
            .collect();
        Ok(defaults.changed_by(&changes.collect::<Result<_, String>>()?))
    }
}

impl FromIterator<Switch> for Switches {
    fn from_iter<I: IntoIterator<Item = Switch>>(on: I) -> Self {
        Self(on.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_changes_the_defaults() {
        let switches: Switches = " Ingresses, -events,".parse().unwrap();
        assert!(
            switches.has(Switch::Ingresses)
                && switches.has(Switch::Pods)
                && !switches.has(Switch::Events)
        );
    }

    #[test]
    fn what_cannot_work_is_refused() {
        for (list, part) in [
            ("ingress", "pods, services"),
            ("-services", "DNS"),
            ("-fake-nodes", "bound"),
        ] {
            assert!(
                list.parse()
                    .and_then(Switches::check)
                    .unwrap_err()
                    .contains(part)
            );
        }
    }
}
