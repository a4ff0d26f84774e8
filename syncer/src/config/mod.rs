//! The configuration file.

mod allow;
mod sync;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use kubeveil_program::{guards::Allow, parsed};
use kubeveil_proxy::{Rates, oidc};
use serde::{Deserialize, Deserializer};

use self::sync::{KeptKindName, KindName};
use crate::{
    Options,
    kinds::{BuiltInKind, custom::CustomResource, imports::Import},
    options,
    switches::Switches,
};

/// The settings that may change while the syncer runs. The default is what applies without a file.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    #[serde(rename = "apiVersion")]
    _version: Version,
    #[serde(default, rename = "kind")]
    _kind: FileKind,
    /// Changes to what `--sync` says.
    #[serde(default, deserialize_with = "or_empty")]
    sync: BTreeMap<KindName, bool>,
    /// The kinds whose copies would otherwise outlast their switch.
    #[serde(default, deserialize_with = "or_empty")]
    delete_when_off: Vec<KeptKindName>,
    /// Changes and additions to `--plugins`.
    #[serde(default, deserialize_with = "or_empty")]
    plugins: BTreeMap<PluginName, bool>,
    #[serde(default, deserialize_with = "allow::read")]
    pub(crate) allow: Allow,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) custom_resources: Vec<CustomResource>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) from_host: Vec<Import>,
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
enum FileKind {
    #[default]
    SyncerConfig,
}

impl Config {
    /// Says what is wrong with a file that has the right form.
    pub(crate) fn check(&self, options: &Options) -> Result<(), String> {
        self.switches(options)?;
        for entry in &self.from_host {
            entry.check(&options.target_namespace)?;
        }
        CustomResource::check_all(&self.custom_resources)
    }

    /// The built-in kinds that are on.
    pub(crate) fn switches(&self, options: &Options) -> Result<Switches, String> {
        let mut switches = switches_of_flags(options)?;
        for (KindName(name), is_on) in &self.sync {
            switches.set(name, *is_on);
        }
        sync::check(switches)
    }

    /// Whether a kind's copies stay on the host while it is off.
    pub(crate) fn keeps(&self, kind: &BuiltInKind) -> bool {
        let is_to_delete = self
            .delete_when_off
            .iter()
            .any(|listed| listed.0 == kind.name);
        kind.behaviour.is_kept_when_off && !is_to_delete
    }

    /// The plugins that may register, and whether each is on.
    pub(crate) fn plugins(&self, options: &Options) -> BTreeMap<String, bool> {
        let mut plugins = BTreeMap::new();
        for name in options.plugins.iter().filter(|name| !name.is_empty()) {
            plugins.insert(name.clone(), true);
        }
        for (PluginName(name), is_on) in &self.plugins {
            plugins.insert(name.clone(), *is_on);
        }
        plugins
    }
}

/// The kinds that are on, unless the file says otherwise.
pub(crate) fn switches_of_flags(options: &Options) -> Result<Switches, String> {
    sync::parse(&options.sync.join(",")).map_err(|why| format!("--sync: {why}"))
}

/// A key whose last entry was commented out reads as null.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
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
