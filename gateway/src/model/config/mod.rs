//! The configuration file.

mod checked;
mod dns;
mod front_proxy;
mod limits;
mod network;
mod oidc;
mod templates;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use kubeveil_certs::TrustBundle;
use kubeveil_translate::{Rule, Rules};
use serde::Deserialize;

use self::dns::Dns;
pub(crate) use self::dns::SharedService;
pub(crate) use self::front_proxy::{FormerFrontProxies, FrontProxy};
pub(crate) use self::network::Network;
pub(crate) use self::oidc::{OidcProvider, TenantSource};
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
    pub(crate) shared_resources: Vec<SharedResource>,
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

/// A namespaced custom resource of the host that tenants may use.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SharedResource {
    #[serde(deserialize_with = "checked::api_group")]
    pub(crate) group: String,
    /// The plural, as in its URL.
    #[serde(deserialize_with = "checked::resource")]
    pub(crate) resource: String,
    #[serde(default)]
    namespace_fields: Vec<NamespaceField>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamespaceField {
    #[serde(deserialize_with = "checked::field_path")]
    path: String,
    holds: Holds,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Holds {
    Namespace,
    NamespaceSelector,
    ObjectReference,
    Subject,
}

impl Config {
    /// How many tenants one pipeline may have at a time.
    pub(crate) fn tenants_per_owner(&self) -> usize {
        self.tenants_per_owner.unwrap_or(50)
    }

    /// Pairs of API group and plural.
    pub(crate) fn shared_pairs(&self) -> Vec<(String, String)> {
        self.shared_resources
            .iter()
            .map(|shared| (shared.group.clone(), shared.resource.clone()))
            .collect()
    }

    /// What is wrong with a configuration that has the right form.
    pub(crate) fn check(&self) -> Result<(), String> {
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
        Rules::with_custom(self.shared_resources.iter().flat_map(|shared| {
            let resource = format!("{}.{}", shared.resource, shared.group);
            shared
                .namespace_fields
                .iter()
                .map(move |field| Rule::new(&resource, &field.path, field.holds.into()))
        }))
    }
}

impl From<Holds> for kubeveil_translate::Holds {
    fn from(holds: Holds) -> Self {
        match holds {
            Holds::Namespace => Self::Namespace,
            Holds::NamespaceSelector => Self::NamespaceSelector,
            Holds::ObjectReference => Self::ObjectReference,
            Holds::Subject => Self::Subject,
        }
    }
}

#[cfg(test)]
mod tests;
