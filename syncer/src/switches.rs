//! Which kinds are synced.

use std::{collections::BTreeSet, str::FromStr};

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

/// The kinds that are on: the defaults, changed by a list such as `ingresses,-events`.
#[derive(Clone, Debug)]
pub(crate) struct Switches(BTreeSet<Switch>);

impl Switches {
    pub(crate) fn has(&self, switch: Switch) -> bool {
        self.0.contains(&switch)
    }

    fn check(self) -> Result<Self, String> {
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
        let mut on: BTreeSet<_> = SWITCHES.iter().filter(|row| row.2).map(|row| row.0).collect();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let name = item.strip_prefix('-').unwrap_or(item);
            let Some(&(switch, ..)) = SWITCHES.iter().find(|row| row.1.eq_ignore_ascii_case(name)) else {
                return Err(format!(
                    "unknown kind {name:?}; the kinds are {}",
                    SWITCHES.map(|row| row.1).join(", ")
                ));
            };
            if item.starts_with('-') {
                on.remove(&switch)
            } else {
                on.insert(switch)
            };
        }
        Self(on).check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_changes_the_defaults() {
        let switches: Switches = " Ingresses, -events,".parse().unwrap();
        assert!(
            switches.has(Switch::Ingresses) && switches.has(Switch::Pods) && !switches.has(Switch::Events)
        );
    }

    #[test]
    fn what_cannot_work_is_refused() {
        for (list, part) in [("ingress", "pods, services"), ("-services", "DNS"), ("-fake-nodes", "bound")] {
            assert!(list.parse::<Switches>().unwrap_err().contains(part));
        }
    }
}
