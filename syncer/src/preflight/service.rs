//! The host Service through which pods reach the virtual API, and the host's range of addresses.

use std::net::IpAddr;

use ipnet::IpNet;
use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use crate::{
    Error, Names, Options,
    context::Cluster,
    error::Doing,
    resources::{ENDPOINT_SLICES, ENDPOINTS, SERVICE_CIDRS, SERVICES, paths},
};

/// The host's ranges of Service addresses, which the virtual cluster must have too.
pub(crate) async fn ranges(host: &Cluster, options: &Options) -> Result<Vec<IpNet>, Error> {
    const ACTION: &str = "learn the host's range of Service addresses; pass --service-cidr";
    if !options.service_cidr.is_empty() {
        return Ok(options.service_cidr.clone());
    }

    if let Some(range) = range_from_refusal(host, &options.target_namespace).await {
        return Ok(vec![range]);
    }
    let object = host
        .api(&SERVICE_CIDRS)
        .get(&Key::cluster("kubernetes"))
        .await
        .doing(ACTION)?;
    let object = object
        .ok_or("it has no ServiceCIDR \"kubernetes\"")
        .doing(ACTION)?;
    object
        .items("spec.cidrs")
        .iter()
        .map(|cidr| cidr.as_str().unwrap_or_default().parse().doing(ACTION))
        .collect()
}

/// Before 1.33 a host has no ServiceCIDR, and names its range when it refuses an address. Nothing
/// is stored.
async fn range_from_refusal(host: &Cluster, namespace: &str) -> Option<IpNet> {
    let service = json!({
        "metadata": {"namespace": namespace, "generateName": "range-probe-"},
        "spec": {"clusterIP": "192.0.2.1", "ports": [{"port": 443}]},
    });

    let refusal = host
        .api(&SERVICES)
        .create_dry(&service)
        .await
        .err()?
        .to_string();
    refusal
        .split_once("The range of valid IPs is ")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

/// Reads the Service, and makes it if it is missing. `port` is the listener's.
pub(crate) async fn ensure(host: &Cluster, names: &Names, port: u16) -> Result<Value, Error> {
    let key = names.on_host(&names.cluster);
    let found = host.api(&SERVICES).get(&key).await;
    let service = match found.doing(format!("read the host Service {key}"))? {
        Some(service) => service,
        None => create(host, &key, port)
            .await
            .doing(format!("make the host Service {key}"))?,
    };

    let action = format!("use the host Service {key}");
    if service.text(paths::CLUSTER_IP).parse::<IpAddr>().is_err() {
        return Err(Error::failed(action, "it has no cluster IP"));
    }

    if !service
        .items(paths::PORTS)
        .iter()
        .any(|port| port["port"] == 443)
    {
        return Err(Error::failed(action, "it has no port 443"));
    }
    Ok(service)
}

async fn create(host: &Cluster, key: &Key, port: u16) -> Result<Value, kubeveil_controller::Error> {
    let api = host.api(&SERVICES);
    let service = json!({
        "metadata": {"namespace": key.namespace, "name": key.name},
        "spec": {"ports": [{"name": "https", "port": 443, "targetPort": port}]},
    });
    match api.create(&service).await {
        // Another replica was first.
        Err(error) if error.code() == Some(409) => api.get(key).await?.ok_or(error),
        made => made,
    }
}

/// A virtual cluster can take up further ranges from 1.33 on.
pub(crate) fn check_range(
    service: &Value,
    ranges: &[IpNet],
    version: KubernetesVersion,
) -> Result<(), Error> {
    let ip = service.text(paths::CLUSTER_IP);
    let is_within = ip
        .parse()
        .is_ok_and(|ip: IpAddr| ranges.iter().any(|range| range.contains(&ip)));
    if is_within || version >= KubernetesVersion::new(1, 33) {
        return Ok(());
    }
    let action = format!("use the host Service {}", Key::of(service));
    Err(Error::failed(
        action,
        format!("its address {ip} is outside --service-cidr"),
    ))
}

/// Only a warning, because the endpoints can be given once the Service is there.
pub(crate) async fn warn_if_unreachable(host: &Cluster, service: &Value) {
    let key = Key::of(service);
    match leads_somewhere(host, service).await {
        Ok(true) => {}
        Ok(false) => tracing::warn!(
            "the host Service {key} has neither a selector nor endpoints: until it leads to \
             --listen, pods cannot reach the virtual API, and cluster DNS does not work"
        ),
        Err(error) => {
            tracing::warn!("cannot tell whether the host Service {key} has endpoints: {error}")
        }
    }
}

async fn leads_somewhere(
    host: &Cluster,
    service: &Value,
) -> Result<bool, kubeveil_controller::Error> {
    let key = Key::of(service);
    if service.has(paths::SELECTOR) {
        return Ok(true);
    }
    let endpoints = host.api(&ENDPOINTS).get(&key).await?;
    if endpoints.is_some_and(|found| found.has("subsets")) {
        return Ok(true);
    }
    let slices = host.api(&ENDPOINT_SLICES).list(&key.namespace).await?;
    Ok(slices.iter().any(|slice| {
        slice.label("kubernetes.io/service-name") == key.name
            && !slice.items("endpoints").is_empty()
    }))
}
