//! What the syncer checks and makes on the host before it starts.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Error, Names, Options,
    context::Side,
    error::Doing,
    resources::{PODS, SERVICE_CIDRS, SERVICES},
};

/// A new namespace takes no pod until its default service account is there.
const ACCOUNT_LIMIT: Duration = Duration::from_secs(30);

/// Asks the host whether it would admit a privileged pod. Nothing is stored.
pub(super) async fn refuse_privileged(host: &Side, names: &Names) -> Result<(), Error> {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    let pod = json!({
        "metadata": {"namespace": names.host_namespace, "generateName": "privileged-probe-"},
        "spec": {"containers": [{
            "name": "probe",
            "image": "registry.k8s.io/pause:3.10",
            "securityContext": {"privileged": true},
            "resources": {"requests": amounts, "limits": amounts},
        }]},
    });
    let admitted = || Error::PrivilegedHost { namespace: names.host_namespace.clone() };
    let deadline = Instant::now() + ACCOUNT_LIMIT;
    loop {
        let Err(error) = host.api(&PODS).create_dry(&pod).await else { return Err(admitted()) };
        let says = |words: &[&str]| {
            error.code().is_some() && words.iter().any(|word| error.to_string().contains(word))
        };
        if says(&[
            "violates PodSecurity",
            "denied the request",
            "denied request",
            "disallowed by cluster policy",
        ]) {
            return Ok(());
        }
        // The quota is the last to be asked, so every policy has let the pod pass.
        if says(&["exceeded quota", "failed quota"]) {
            return Err(admitted());
        }
        if !says(&["error looking up service account"]) || Instant::now() > deadline {
            return Err(Error::failed(
                format!("check the Pod Security level of the host namespace {}", names.host_namespace),
                error,
            ));
        }
        sleep(Duration::from_millis(200)).await;
    }
}

pub(super) async fn service_cidr(host: &Side, options: &Options) -> Result<Vec<IpNet>, Error> {
    const ACTION: &str = "learn the host's range of Service addresses; pass --service-cidr";
    if !options.service_cidr.is_empty() {
        return Ok(options.service_cidr.clone());
    }
    let object = host.api(&SERVICE_CIDRS).get(&Key::cluster("kubernetes")).await.doing(ACTION)?;
    let object = object.ok_or("it has no ServiceCIDR \"kubernetes\"").doing(ACTION)?;
    object
        .items("spec.cidrs")
        .iter()
        .map(|cidr| cidr.as_str().unwrap_or_default().parse().doing(ACTION))
        .collect()
}

/// The host Service through which pods reach the virtual API. It is made if it is missing.
pub(super) async fn service(host: &Side, names: &Names, port: u16, ranges: &[IpNet]) -> Result<Value, Error> {
    let (api, key) = (host.api(&SERVICES), names.on_host(&names.cluster));
    let service = match api.get(&key).await.doing(format!("read the host Service {key}"))? {
        Some(service) => service,
        None => {
            let service = json!({
                "metadata": {"namespace": key.namespace, "name": key.name},
                "spec": {"ports": [{"name": "https", "port": 443, "targetPort": port}]},
            });
            let created = api.create(&service).await.doing(format!("make the host Service {key}"))?;
            tracing::warn!(
                "made the host Service {key} with no selector: pods cannot reach the virtual API until it has endpoints"
            );
            created
        }
    };
    let problem = match service.text("spec.clusterIP").parse::<IpAddr>() {
        Err(_) => "it has no cluster IP".to_owned(),
        Ok(ip) if !ranges.iter().any(|range| range.contains(&ip)) => {
            format!("its address {ip} is outside --service-cidr")
        }
        Ok(_) if !service.items("spec.ports").iter().any(|port| port["port"] == 443) => {
            "it has no port 443".to_owned()
        }
        Ok(_) => return Ok(service),
    };
    Err(Error::failed(format!("use the host Service {key}"), problem))
}
