//! What the syncer checks and makes on the host before it starts.

use std::net::IpAddr;

use ipnet::IpNet;
use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use crate::{
    Error, Names, Options,
    context::Side,
    error::Doing,
    resources::{ENDPOINT_SLICES, ENDPOINTS, SERVICE_CIDRS, SERVICES},
};

pub(super) async fn service_cidr(host: &Side, options: &Options) -> Result<Vec<IpNet>, Error> {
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
async fn range_from_refusal(host: &Side, namespace: &str) -> Option<IpNet> {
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

/// The host Service through which pods reach the virtual API. It is made if it is missing.
pub(super) async fn service(host: &Side, names: &Names, port: u16) -> Result<Value, Error> {
    let api = host.api(&SERVICES);
    let key = names.on_host(&names.cluster);
    let service = match api
        .get(&key)
        .await
        .doing(format!("read the host Service {key}"))?
    {
        Some(service) => service,
        None => {
            let service = json!({
                "metadata": {"namespace": key.namespace, "name": key.name},
                "spec": {"ports": [{"name": "https", "port": 443, "targetPort": port}]},
            });
            let action = format!("make the host Service {key}");
            match api.create(&service).await {
                // Another replica was first.
                Err(error) if error.code() == Some(409) => api
                    .get(&key)
                    .await
                    .doing(&action)?
                    .ok_or(error)
                    .doing(action)?,
                made => made.doing(action)?,
            }
        }
    };
    let problem = match service.text("spec.clusterIP").parse::<IpAddr>() {
        Err(_) => "it has no cluster IP".to_owned(),
        Ok(_)
            if !service
                .items("spec.ports")
                .iter()
                .any(|port| port["port"] == 443) =>
        {
            "it has no port 443".to_owned()
        }
        Ok(_) => return Ok(service),
    };
    Err(Error::failed(
        format!("use the host Service {key}"),
        problem,
    ))
}

/// A virtual cluster can take up further ranges from 1.33 on.
pub(super) fn check_range(
    service: &Value,
    ranges: &[IpNet],
    version: KubernetesVersion,
) -> Result<(), Error> {
    let ip = service.text("spec.clusterIP");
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
pub(super) async fn warn_if_unreachable(host: &Side, service: &Value) {
    let key = Key::of(service);
    match leads_somewhere(host, service).await {
        Ok(true) => {}
        Ok(false) => tracing::warn!(
            "the host Service {key} has neither a selector nor endpoints: until it leads to --listen, pods cannot \
             reach the virtual API, and cluster DNS does not work"
        ),
        Err(error) => {
            tracing::warn!("cannot tell whether the host Service {key} has endpoints: {error}")
        }
    }
}

async fn leads_somewhere(host: &Side, service: &Value) -> Result<bool, kubeveil_controller::Error> {
    let key = Key::of(service);
    if service.has("spec.selector")
        || host
            .api(&ENDPOINTS)
            .get(&key)
            .await?
            .is_some_and(|found| found.has("subsets"))
    {
        return Ok(true);
    }
    let slices = host.api(&ENDPOINT_SLICES).list(&key.namespace).await?;
    Ok(slices.iter().any(|slice| {
        slice.label("kubernetes.io/service-name") == key.name
            && !slice.items("endpoints").is_empty()
    }))
}
