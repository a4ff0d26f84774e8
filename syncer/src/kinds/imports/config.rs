//! The configuration file's `fromHost`.

use std::fmt;

use kubeveil_controller::Resource;
use kubeveil_program::{dns_names, parsed};
use serde::{Deserialize, Deserializer};

use crate::resources::{CONFIG_MAPS, SECRETS, SERVICES};

/// Host objects that the virtual cluster is shown.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Import {
    #[serde(deserialize_with = "resource")]
    pub(super) resource: Resource,
    pub(super) from: Place,
    pub(super) to: Place,
}

/// `NAMESPACE/NAME`, or `NAMESPACE/*`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) namespace: String,
    /// `None` for all of the namespace.
    pub(super) name: Option<String>,
}

impl Import {
    /// The name of its module. A change to any part makes another, and the old one is cleaned up.
    pub(crate) fn module(&self) -> String {
        format!("host/{}/{}:{}", self.resource.plural, self.from, self.to)
    }

    /// Says what is wrong with an entry that has the right form.
    pub(crate) fn check(&self, target_namespace: &str) -> Result<(), String> {
        let is_all = self.from.name.is_none();
        let problem = if is_all != self.to.name.is_none() {
            "give both sides a name, or end both in /*"
        } else if is_all && self.resource == SECRETS && self.from.namespace == target_namespace {
            "the target namespace holds the cluster's keys, so name each Secret there"
        } else {
            return Ok(());
        };
        Err(format!(
            "fromHost, {} {}: {problem}",
            self.resource.plural, self.from
        ))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.namespace,
            self.name.as_deref().unwrap_or("*")
        )
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |text| match text.split_once('/') {
            Some((namespace, name))
                if dns_names::is_label(namespace)
                    && (name == "*" || dns_names::is_subdomain(name)) =>
            {
                Ok(Self {
                    namespace: namespace.into(),
                    name: (name != "*").then(|| name.into()),
                })
            }
            _ => Err(format!("{text:?} is not like shop/registry or shop/*")),
        })
    }
}

fn resource<'de, D: Deserializer<'de>>(input: D) -> Result<Resource, D::Error> {
    parsed(input, |name| {
        [CONFIG_MAPS, SECRETS, SERVICES]
            .into_iter()
            .find(|resource| resource.plural.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("{name:?} is none of configmaps, secrets and services"))
    })
}
