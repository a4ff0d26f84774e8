//! The configuration file.

mod allow;
mod custom;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use kubeveil_program::{guards::Allow, parsed};
use kubeveil_proxy::{Rates, oidc};
use serde::{Deserialize, Deserializer};

pub(crate) use self::custom::{CustomResource, Direction, NameField, Named};
use crate::{
    Options, options,
    switches::{Switch, Switches},
};

/// The settings that may change while the syncer runs. The default is what applies without a file.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    #[serde(rename = "apiVersion")]
    _version: Version,
    #[serde(default, rename = "kind")]
    _kind: Kind,
    /// Changes to what `--sync` says.
    #[serde(default, deserialize_with = "or_empty")]
    sync: BTreeMap<Switch, bool>,
    /// The kinds whose copies would otherwise outlast their switch.
    #[serde(default, deserialize_with = "or_empty")]
    delete_when_off: Vec<Precious>,
    /// Changes and additions to `--plugins`.
    #[serde(default, deserialize_with = "or_empty")]
    plugins: BTreeMap<PluginName, bool>,
    #[serde(default, deserialize_with = "allow::read")]
    pub(crate) allow: Allow,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) custom_resources: Vec<CustomResource>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) oidc: Vec<oidc::Provider>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) limits: Limits,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// For the calls that go to the host.
    pub(crate) tenant: Rates,
    pub(crate) connection: kubeveil_proxy::Limits,
}

#[derive(Debug, Default, Deserialize)]
enum Version {
    #[default]
    #[serde(rename = "kubeveil.dev/v1alpha1")]
    V1Alpha1,
}

#[derive(Debug, Default, Deserialize)]
enum Kind {
    #[default]
    SyncerConfig,
}

impl Config {
    /// Says what is wrong with a file that has the right form.
    pub(crate) fn check(&self, options: &Options) -> Result<(), String> {
        self.switches(options)?;
        custom::check(&self.custom_resources)
    }

    /// The built-in kinds that are on.
    pub(crate) fn switches(&self, options: &Options) -> Result<Switches, String> {
        options.sync_switches()?.changed_by(&self.sync).check()
    }

    /// Whether a kind's copies stay on the host while it is off.
    pub(crate) fn keeps(&self, switch: Switch) -> bool {
        switch.is_precious() && !self.delete_when_off.iter().any(|listed| listed.0 == switch)
    }

    /// The plugins that may register, and whether each is on.
    pub(crate) fn plugins(&self, options: &Options) -> BTreeMap<String, bool> {
        let flagged = options
            .plugins
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| (name.clone(), true));
        flagged
            .chain(
                self.plugins
                    .iter()
                    .map(|(name, is_on)| (name.0.clone(), *is_on)),
            )
            .collect()
    }
}

/// A key whose last entry was commented out reads as null.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[derive(Debug)]
struct Precious(Switch);

impl<'de> Deserialize<'de> for Precious {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| {
            name.parse().ok().filter(|switch: &Switch| switch.is_precious()).map(Self).ok_or_else(|| {
                format!("{name:?} is none of pods, persistentvolumeclaims and persistentvolumes; only those are kept")
            })
        })
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PluginName(String);

impl<'de> Deserialize<'de> for PluginName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| {
            options::dns_label(name)
                .map(Self)
                .map_err(|rule| format!("{name:?} is no plugin's name: {rule}"))
        })
    }
}
