//! The configuration file.

mod checked;
mod dns;
mod front_proxy;
mod limits;
mod network;
mod oidc;
mod shared;
mod templates;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use kubeveil_certs::TrustBundle;
use kubeveil_translate::Rules;
use serde::Deserialize;

use self::dns::Dns;
pub(crate) use self::dns::SharedService;
pub(crate) use self::front_proxy::{FormerFrontProxies, FrontProxy};
pub(crate) use self::network::Network;
pub(crate) use self::oidc::{OidcProvider, TenantSource};
use self::shared::SharedResource;
pub(crate) use self::shared::{Sharing, WHOLE_GROUP};
pub(crate) use self::templates::Template;

/// The configuration that is in force, now and from now on.
pub(crate) type InForce = tokio::sync::watch::Receiver<Arc<Config>>;

/// The gateway's settings. The default is what applies without a file.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    #[serde(rename = "apiVersion")]
    _version: Version,
    #[serde(default, rename = "kind")]
    _kind: FileKind,
    /// The host's custom resources that tenants may use.
    #[serde(default)]
    shared_resources: Vec<SharedResource>,
    /// Whether tenants may read nodes and their metrics.
    #[serde(default)]
    pub(crate) read_nodes: bool,
    /// Further label and annotation keys, or domains of keys, that tenants may not set on
    /// namespaces.
    #[serde(default)]
    pub(crate) reserved_namespace_keys: Vec<String>,
    #[serde(default)]
    pub(crate) network: Network,
    #[serde(default)]
    pub(crate) oidc: Vec<OidcProvider>,
    pub(crate) front_proxy: Option<FrontProxy>,
    #[serde(default)]
    pub(crate) limits: limits::Limits,
    #[serde(default)]
    pub(crate) dns: Dns,
    #[serde(default)]
    pub(crate) templates: BTreeMap<String, Template>,
    tenants_per_owner: Option<usize>,
    /// The hosts that the Ingresses of several tenants may have.
    #[serde(default)]
    pub(crate) shared_ingress_hosts: Vec<String>,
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
    GatewayConfig,
}

impl Config {
    /// How many tenants one pipeline may have at a time.
    pub(crate) fn tenants_per_owner(&self) -> usize {
        self.tenants_per_owner.unwrap_or(50)
    }

    pub(crate) fn sharing(&self) -> Vec<Sharing> {
        self.shared_resources
            .iter()
            .map(SharedResource::sharing)
            .collect()
    }

    /// What is wrong with a configuration that has the right form.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.shared_resources
            .iter()
            .try_for_each(SharedResource::check)?;
        self.translation_rules()
            .map(drop)
            .map_err(|error| error.to_string())
    }

    /// The CAs that the listener must trust besides the gateway's own.
    pub(crate) fn front_proxy_cas(&self) -> Option<&TrustBundle> {
        self.front_proxy
            .as_ref()
            .map(|front_proxy| &front_proxy.authorities)
    }

    /// The built-in rules, and those for the shared resources.
    pub(crate) fn translation_rules(&self) -> Result<Rules, kubeveil_translate::Error> {
        Rules::with_custom(self.shared_resources.iter().flat_map(SharedResource::rules))
    }
}

#[cfg(test)]
mod tests;
