//! The Service in front of the replicas: the names to certify, and the URL to hand out.

use std::sync::Arc;

use anyhow::Result;
use kubeveil_certs::San;
use kubeveil_controller::{Json, Key, Scope};
use kubeveil_program::keys::service_names;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::host::resources::SERVICES;
use crate::host::{Cache, Client};

const HTTPS_PORT: u64 = 443;

/// What the command line says of the Service.
pub(crate) struct ServiceOptions {
    pub(crate) key: Key,
    /// False if `--public-url` gives the URL.
    pub(crate) gives_url: bool,
    /// The first name in `--tls-san`.
    pub(crate) outside_host: Option<String>,
}

/// The Service, as it changes.
#[derive(Clone)]
pub(crate) struct FrontService {
    options: Arc<ServiceOptions>,
    cache: Cache<Value>,
}

impl FrontService {
    /// Starts the watch in `tasks`, and returns once it has caught up.
    pub(crate) async fn start(
        client: &Client,
        options: ServiceOptions,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let cache = Cache::new(client, &SERVICES, Scope::object(&options.key));
        tasks.spawn(cache.follow(|service| Some(service.clone()), |_| ()));
        cache.synced().await?;
        let service = Self {
            options: options.into(),
            cache,
        };
        if service.object().is_null() {
            tracing::warn!(
                "there is no Service {} yet; its addresses are used once there is",
                service.options.key
            );
        }
        Ok(service)
    }

    pub(crate) fn key(&self) -> &Key {
        &self.options.key
    }

    pub(crate) fn cluster_ip(&self) -> Option<String> {
        Some(self.object().text("spec.clusterIP").to_owned())
            .filter(|ip| !["", "None"].contains(&ip.as_str()))
    }

    pub(crate) fn port(&self) -> u64 {
        https_entry(&self.object())["port"]
            .as_u64()
            .unwrap_or(HTTPS_PORT)
    }

    pub(super) fn sans(&self) -> Vec<San> {
        service_names(&self.options.key, &self.object())
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect()
    }

    pub(super) fn url(&self) -> Option<String> {
        self.options
            .gives_url
            .then(|| self.options.url(&self.object()))
    }

    fn object(&self) -> Value {
        self.cache
            .get(&self.options.key.to_string())
            .unwrap_or_default()
    }
}

impl ServiceOptions {
    fn url(&self, service: &Value) -> String {
        let entry = https_entry(service);
        let port = entry["port"].as_u64().unwrap_or(HTTPS_PORT);
        let balancer = (service.items("status.loadBalancer.ingress").iter())
            .flat_map(|entry| [entry.text("hostname"), entry.text("ip")])
            .find_map(|address| address.parse::<San>().ok()?.url_host());

        if let Some(host) = balancer {
            return format!("https://{host}:{port}");
        }
        let Some(host) = &self.outside_host else {
            let Key { name, namespace } = &self.key;
            return format!("https://{name}.{namespace}.svc:{port}");
        };

        let is_node_port = service.text("spec.type") == "NodePort";
        let node_port = entry["nodePort"].as_u64().filter(|_| is_node_port);
        format!("https://{host}:{}", node_port.unwrap_or(port))
    }
}

fn https_entry(service: &Value) -> &Value {
    let ports = service.items("spec.ports");
    ports
        .iter()
        .find(|port| port["name"] == "https")
        .or(ports.first())
        .unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_url_is_the_balancers_or_an_outside_name_or_the_services_own() {
        let ports =
            json!([{"name": "ops", "port": 80}, {"name": "https", "port": 444, "nodePort": 30443}]);
        for (kind, ingress, outside_host, url) in [
            ("ClusterIP", json!([]), None, "https://s.n.svc:444"),
            ("NodePort", json!([]), None, "https://s.n.svc:444"),
            (
                "NodePort",
                json!([]),
                Some("a.test"),
                "https://a.test:30443",
            ),
            (
                "LoadBalancer",
                json!([]),
                Some("a.test"),
                "https://a.test:444",
            ),
            (
                "LoadBalancer",
                json!([{"ip": "2001:db8::1"}]),
                Some("a.test"),
                "https://[2001:db8::1]:444",
            ),
        ] {
            let outside_host = outside_host.map(str::to_owned);
            let options = ServiceOptions {
                key: Key::new("n", "s"),
                gives_url: true,
                outside_host,
            };
            let status = json!({"loadBalancer": {"ingress": ingress}});
            assert_eq!(
                options.url(&json!({"spec": {"type": kind, "ports": ports}, "status": status})),
                url
            );
        }
    }
}
