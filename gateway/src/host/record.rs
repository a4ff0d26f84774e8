//! What `serve` records on the host for the other commands, in the ConfigMap `kubeveil-gateway`.

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::Timestamp;
use kubeveil_certs::San;
use kubeveil_controller::{Json, Key, Scope};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::api::Api;
use super::cache::Cache;
use super::client::Client;
use super::error::{HostError, Outcome, poll_until};
use super::resources::CONFIG_MAPS;
use crate::model::config::Network;
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::host_rules::HostRules;

const NAME: &str = "kubeveil-gateway";
const ENDPOINT: &str = "endpoint";
const REJECTED_CONFIG: &str = "rejectedConfig";
const RULES: &str = "rules";
const TEMPLATES: &str = "templates";
const REVISION: &str = "revision";
/// The revision of this binary's manifests.
const OUR_REVISION: &str = env!("CARGO_PKG_VERSION");

/// Where clients reach the gateway, and what it shows them. Of replicas that differ, the last to
/// start counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Endpoint {
    pub(crate) url: String,
    pub(crate) sans: Vec<String>,
    pub(crate) expires: Timestamp,
    pub(crate) trust: ServerTrust,
    /// The gateway's own CAs, in PEM, for those who cannot read their Secret.
    #[serde(default)]
    pub(crate) ca: String,
}

impl Endpoint {
    pub(crate) fn covers(&self, host: &San) -> bool {
        self.sans
            .iter()
            .filter_map(|san| san.parse::<San>().ok())
            .any(|san| san.covers(host))
    }
}

/// How clients verify the serving certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ServerTrust {
    /// With the gateway's own CA.
    Gateway,
    /// With these CAs, in PEM.
    Provided(String),
    /// With the CAs of their operating system.
    System,
}

impl ServerTrust {
    /// The CAs to give a client, where `own` are the gateway's.
    pub(crate) fn pem<'a>(&'a self, own: &'a str) -> Option<&'a str> {
        match self {
            Self::Gateway => Some(own),
            Self::Provided(pem) => Some(pem),
            Self::System => None,
        }
    }
}

pub(crate) async fn endpoint(client: &Client) -> Result<Option<Endpoint>> {
    read(client, ENDPOINT).await
}

/// Records a replica's first endpoint, or its change from `last`. Once a replica with other
/// settings has taken the record over, it is left to that one.
pub(crate) async fn set_endpoint(
    client: &Client,
    new: &Endpoint,
    last: Option<&Endpoint>,
) -> Result<()> {
    if let Some(last) = last
        && let Some(recorded) = endpoint(client).await?
        && ![last, new].into_iter().any(|ours| {
            Endpoint {
                expires: recorded.expires,
                ..ours.clone()
            } == recorded
        })
    {
        return Ok(());
    }
    write(client, ENDPOINT, serde_json::to_string(new)?).await
}

pub(crate) async fn rules(client: &Client) -> Result<Option<HostRules>> {
    read(client, RULES).await
}

pub(super) async fn set_rules(client: &Client, rules: &HostRules) -> Result<()> {
    write(client, RULES, serde_json::to_string(rules)?).await
}

/// The names of the configuration's templates.
pub(crate) async fn templates(client: &Client) -> Result<Vec<String>> {
    Ok(read(client, TEMPLATES).await?.unwrap_or_default())
}

pub(crate) async fn set_templates(client: &Client, names: &[String]) -> Result<()> {
    write(client, TEMPLATES, serde_json::to_string(names)?).await
}

/// For an object that the host should delete along with the record. `None` once that is gone.
pub(crate) async fn owner_reference(client: &Client) -> Result<Option<Value>, HostError> {
    let record = api(client).get(NAME).await?;
    Ok(record.map(|record| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": NAME, "uid": record.uid()})))
}

pub(crate) async fn has_rejected_config(client: &Client) -> Result<bool> {
    Ok(read(client, REJECTED_CONFIG).await?.unwrap_or(false))
}

pub(crate) async fn set_rejected_config(client: &Client, is_rejected: bool) -> Result<()> {
    write(client, REJECTED_CONFIG, is_rejected.to_string()).await
}

/// A later release has installed its manifests, and ours must not replace them.
#[derive(Debug, thiserror::Error)]
#[error(
    "the host has the manifests of kubeveil {0}, and this is {OUR_REVISION}; \
     to go back, remove the key {REVISION} from the ConfigMap {SYSTEM_NAMESPACE}/{NAME} \
     and run `kubeveil init`"
)]
pub(super) struct Superseded(String);

/// Raises the recorded revision to ours, and tells if it is a later one. With no record, there is
/// nothing to do.
pub(super) async fn raise_revision(client: &Client) -> Result<Option<Superseded>, HostError> {
    let api = api(client);
    let later = std::sync::OnceLock::new();
    let action = format!("record the revision in the ConfigMap {NAME}");
    poll_until(&action, || async {
        let Some(record) = api.get(NAME).await? else {
            return Ok(true);
        };
        let recorded = entry(&record, REVISION).unwrap_or_default();
        if recorded == OUR_REVISION {
            return Ok(true);
        }
        if release(recorded) > release(OUR_REVISION) {
            later.get_or_init(|| Superseded(recorded.into()));
            return Ok(true);
        }
        let patch = json!({
            "metadata": {"resourceVersion": record.resource_version()},
            "data": {REVISION: OUR_REVISION},
        });
        let written = api.merge(NAME, &patch).await.trying_to(&action);
        Ok(written.unless(409)?.is_some())
    })
    .await?;
    Ok(later.into_inner())
}

/// Whether a release before `version` was the last to install.
pub(crate) async fn predates(client: &Client, version: &str) -> Result<bool, HostError> {
    let record = api(client).get(NAME).await?;
    let recorded = record.and_then(|record| release(entry(&record, REVISION)?));
    Ok(recorded.is_some() && recorded < release(version))
}

/// The numbers of a version, for comparing. A damaged one is older than any.
fn release(version: &str) -> Option<Vec<u64>> {
    version
        .trim()
        .split(['-', '+'])
        .next()?
        .split('.')
        .map(|number| number.parse().ok())
        .collect()
}

/// The recorded network settings, as they change.
#[derive(Clone)]
pub(crate) struct RecordedNetwork(Cache<Network>);

impl RecordedNetwork {
    /// Starts the watch in `tasks`, and returns once it has caught up.
    pub(crate) async fn start(
        client: &Client,
        tasks: &mut JoinSet<()>,
        changed: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let cache = Cache::new(
            client,
            &CONFIG_MAPS,
            Scope::object(&Key::new(SYSTEM_NAMESPACE, NAME)),
        );
        let network = |record: &Value| {
            let network = parse::<HostRules>(record, RULES)
                .and_then(|rules| rules.as_ref().map(HostRules::network).transpose());
            network
                .inspect_err(|error| {
                    tracing::error!("using this replica's own network settings: {error:#}")
                })
                .ok()?
        };
        tasks.spawn(cache.follow(network, move |_| changed()));
        cache.synced().await?;
        Ok(Self(cache))
    }

    pub(crate) fn get(&self) -> Option<Network> {
        self.0.get(&format!("{SYSTEM_NAMESPACE}/{NAME}"))
    }
}

/// Makes an empty record. `serve` never does, so that it cannot undo `uninstall`.
pub(super) async fn create(client: &Client) -> Result<(), HostError> {
    let empty = json!({"metadata": {"name": NAME}});
    api(client).create(&empty).await.unless(409).map(drop)
}

async fn read<T: DeserializeOwned>(client: &Client, key: &str) -> Result<Option<T>> {
    let record = api(client).get(NAME).await?;
    record.map_or(Ok(None), |record| parse(&record, key))
}

fn parse<T: DeserializeOwned>(record: &Value, key: &str) -> Result<Option<T>> {
    let parsed = entry(record, key).map(serde_json::from_str).transpose();
    parsed.with_context(|| {
        format!("the key {key} of the ConfigMap {NAME} is damaged; restart `kubeveil serve`")
    })
}

async fn write(client: &Client, key: &str, text: String) -> Result<()> {
    match api(client).merge(NAME, &json!({"data": {key: text}})).await {
        Ok(_) => Ok(()),
        Err(error) if error.is(404) => bail!("{error}; run `kubeveil init`"),
        Err(error) => Err(error.into()),
    }
}

fn entry<'a>(record: &'a Value, key: &str) -> Option<&'a str> {
    record["data"][key].as_str()
}

fn api(client: &Client) -> Api {
    client.api(&CONFIG_MAPS).within(SYSTEM_NAMESPACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_are_compared_as_numbers() {
        assert!(
            ["damaged", "0.9.1", "0.10.0-rc.1", "1.0.0"]
                .map(release)
                .is_sorted_by(|a, b| a < b)
        );
    }

    #[test]
    fn stored_format() {
        fn reads_whole<T: DeserializeOwned + Serialize>(key: &str, stored: serde_json::Value) {
            let record = json!({"data": {key: stored.to_string()}});
            let key = [ENDPOINT, RULES]
                .into_iter()
                .find(|ours| *ours == key)
                .unwrap();
            assert_eq!(json!(parse::<T>(&record, key).unwrap()), stored);
        }
        for trust in [
            json!("gateway"),
            json!("system"),
            json!({"provided": "PEM"}),
        ] {
            let endpoint = json!({
                "url": "https://a.test",
                "sans": ["a.test"],
                "expires": "2027-01-01T00:00:00Z",
                "trust": trust,
                "ca": "PEM",
            });
            reads_whole::<Endpoint>("endpoint", endpoint);
        }
        let rules = json!({
            "sharedResources": [["example.com", "widgets"]],
            "blockedCidrs": ["192.0.2.0/24"],
            "allowedNamespaces": ["edge"],
        });
        reads_whole::<HostRules>("rules", rules);
    }
}
