//! Finds the pods behind a tenant's Service.
//!
//! It goes by the selector and the pods' status, which no tenant can write. A Service's endpoints
//! could lead anywhere.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kubeveil_controller::{Json, Scope};
use moka::future::Cache;
use serde_json::Value;

use super::Failure;
use crate::host::resources::{PODS, SERVICES};
use crate::host::{Client, HostError};

/// An address may pass to another pod after this, which then fails the check of its certificate.
const SHELF_LIFE: Duration = Duration::from_secs(1);
const MAX_SERVICES: u64 = 2000;

/// A Service's host namespace, its name, and one of its ports.
type ServicePort = (String, String, u16);

#[derive(Clone)]
pub(super) struct Pods {
    pub(super) client: Client,
    known: Cache<ServicePort, Result<Arc<[SocketAddr]>, Failure>>,
    picks: Arc<AtomicUsize>,
}

impl Pods {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            known: Cache::builder()
                .max_capacity(MAX_SERVICES)
                .time_to_live(SHELF_LIFE)
                .build(),
            picks: Arc::default(),
        }
    }

    /// Each of the ready pods in turn.
    pub(super) async fn pick(
        &self,
        host_namespace: String,
        name: &str,
        port: u16,
    ) -> Result<SocketAddr, Failure> {
        let key = (host_namespace, name.to_owned(), port);
        let addresses = self
            .known
            .get_with_by_ref(&key, self.addresses(&key))
            .await?;
        let position = self
            .picks
            .fetch_add(1, Ordering::Relaxed)
            .checked_rem(addresses.len());
        position
            .map(|position| addresses[position])
            .ok_or_else(|| Failure(format!("no endpoints available for service {name:?}")))
    }

    async fn addresses(
        &self,
        (namespace, name, port): &ServicePort,
    ) -> Result<Arc<[SocketAddr]>, Failure> {
        let service = self
            .client
            .api(&SERVICES)
            .within(namespace)
            .get(name)
            .await
            .map_err(unreadable)?;
        let service = service.ok_or_else(|| Failure(format!("service {name:?} not found")))?;
        let mut ports = service.items("spec.ports").iter();
        let port = ports
            .find(|listed| listed["port"] == *port && listed["protocol"] == "TCP")
            .ok_or_else(|| Failure(format!("no service port {port} found for service {name:?}")))?;

        // The host has checked that these are labels, so they hold no punctuation of a selector.
        let selector = Vec::from_iter(
            service
                .entries("spec.selector")
                .map(|(key, value)| format!("{key}={value}")),
        );
        if selector.is_empty() {
            return Err(Failure(format!("the service {name:?} needs a selector")));
        }
        let takes_unready = service.at("spec.publishNotReadyAddresses") == true;
        let mut addresses = Vec::new();
        let add = |pod: Value| {
            if takes_unready || is_ready(&pod) {
                addresses.extend(address_of(&pod, &port["targetPort"]));
            }
        };
        let running = Scope::labelled(selector.join(",")).with_fields("status.phase=Running");
        self.client
            .api(&PODS)
            .within(namespace)
            .for_each(running, add)
            .await
            .map_err(unreadable)?;
        Ok(addresses.into())
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod.items("status.conditions").iter();
    !pod.is_terminating() && conditions.any(|one| one["type"] == "Ready" && one["status"] == "True")
}

/// `target` is the number or the name of a port.
fn address_of(pod: &Value, target: &Value) -> Option<SocketAddr> {
    let containers = pod
        .items("spec.containers")
        .iter()
        .chain(pod.items("spec.initContainers"));
    let mut ports = containers.flat_map(|container| container.items("ports"));
    let port = target
        .as_u64()
        .or_else(|| ports.find(|port| port["name"] == *target)?["containerPort"].as_u64())?;
    let ip: IpAddr = pod.text("status.podIP").parse().ok()?;
    Some(SocketAddr::new(ip, port.try_into().ok()?))
}

/// The details are in the host's names, and are for the operator.
fn unreadable(error: HostError) -> Failure {
    tracing::warn!(%error, "cannot find a tenant's webhook");
    Failure("the gateway could not look the service up".into())
}
