//! What one object uses, as a ResourceQuota counts it.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kubeveil_controller::Json;
use serde_json::Value;

use super::amount::{self, Amounts, ONE};
use crate::model::tenant::Quantities;

const CLAIMS: &str = "persistentvolumeclaims";
const CLASS_DOMAIN: &str = "storageclass.storage.k8s.io";

/// Where one of these is limited, every container must say how much it needs.
const MUST_BE_SPECIFIED: [&str; 6] = [
    "cpu",
    "limits.cpu",
    "limits.memory",
    "memory",
    "requests.cpu",
    "requests.memory",
];
const CONTAINERS: &str = "spec.containers";
const INIT_CONTAINERS: &str = "spec.initContainers";

/// The containers of a pod that give no amount for a limit.
pub(super) struct Unspecified {
    pub(super) limit: &'static str,
    pub(super) containers: Vec<String>,
}

/// The resources of the core group whose objects count against these limits.
pub(crate) fn counted_resources(quota: &Quantities) -> Vec<&'static str> {
    let resource = |key: &String| match key.strip_prefix("count/").unwrap_or(key) {
        key if key == CLAIMS || key == "requests.storage" || key.contains(CLASS_DOMAIN) => CLAIMS,
        key if key.starts_with("services") => "services",
        _ => "pods",
    };
    quota
        .keys()
        .map(resource)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// What an object uses, under every name that a limit can have. An absent object uses nothing.
pub(super) fn of(resource: &str, object: &Value) -> Result<Amounts> {
    if object.is_null() {
        return Ok(Amounts::new());
    }
    if resource == "pods" && has_ended(object) {
        return Ok([("count/pods".into(), ONE)].into());
    }

    let mut used = match resource {
        "pods" => of_pod(object)?,
        CLAIMS => of_claim(object)?,
        _ => of_service(object),
    };
    used.extend([(resource.into(), ONE), (format!("count/{resource}"), ONE)]);
    Ok(used)
}

/// What a new pod leaves unsaid, whether or not the tenant has such limits.
pub(super) fn unspecified(pod: &Value) -> Vec<Unspecified> {
    let mut all = Vec::new();
    for limit in MUST_BE_SPECIFIED {
        let path = if limit.contains('.') {
            format!("resources.{limit}")
        } else {
            format!("resources.requests.{limit}")
        };
        // An amount for the whole pod covers its containers.
        if pod.at("spec").has(&path) {
            continue;
        }

        let containers: Vec<_> = pod
            .items(CONTAINERS)
            .iter()
            .chain(pod.items(INIT_CONTAINERS))
            .filter(|container| !container.has(&path))
            .map(|container| container.text("name").to_owned())
            .collect();
        if !containers.is_empty() {
            all.push(Unspecified { limit, containers });
        }
    }
    all
}

pub(crate) fn has_ended(pod: &Value) -> bool {
    matches!(pod.text("status.phase"), "Succeeded" | "Failed") || is_overdue(pod)
}

/// A pod on a lost node never ends, and must not keep its replacement out.
fn is_overdue(pod: &Value) -> bool {
    let grace = pod
        .at("metadata.deletionGracePeriodSeconds")
        .as_i64()
        .unwrap_or_default();
    let deleted = pod.text("metadata.deletionTimestamp").parse::<Timestamp>();
    deleted.is_ok_and(|deleted| Timestamp::now().duration_since(deleted).as_secs() > grace)
}

fn of_pod(pod: &Value) -> Result<Amounts> {
    let mut used = Amounts::new();
    for bound in ["requests", "limits"] {
        for (name, amount) in pod_total(pod, bound)? {
            used.insert(format!("{bound}.{name}"), amount);
            if bound == "requests" && !name.contains('/') {
                used.insert(name, amount);
            }
        }
    }
    Ok(used)
}

/// Init containers run one by one, beside the sidecars that have started before them.
fn pod_total(pod: &Value, bound: &str) -> Result<Amounts> {
    let of_container = |container: &Value| {
        let mut wanted = amounts(&container["resources"][bound])?;
        // A resize downward frees nothing until the kubelet has carried it out.
        let statuses = pod
            .items("status.containerStatuses")
            .iter()
            .chain(pod.items("status.initContainerStatuses"));
        for status in statuses.filter(|status| status["name"] == container["name"]) {
            amount::raise(&mut wanted, &amounts(&status["resources"][bound])?);
        }
        anyhow::Ok(wanted)
    };

    let mut total = Amounts::new();
    let mut peak = Amounts::new();
    for container in pod.items(INIT_CONTAINERS) {
        let mut at_its_start = of_container(container)?;
        amount::add(&mut at_its_start, &total);
        amount::raise(&mut peak, &at_its_start);
        if container["restartPolicy"] == "Always" {
            total = at_its_start;
        }
    }
    for container in pod.items(CONTAINERS) {
        amount::add(&mut total, &of_container(container)?);
    }
    amount::raise(&mut total, &peak);

    // Amounts for the whole pod take the place of its containers' sum.
    total.extend(amounts(&pod.at("spec.resources")[bound])?);

    // The runtime's overhead adds to a limit only where the pod has one.
    let mut overhead = amounts(pod.at("spec.overhead"))?;
    overhead.retain(|name, _| bound == "requests" || total.contains_key(name));
    amount::add(&mut total, &overhead);
    Ok(total)
}

fn of_claim(claim: &Value) -> Result<Amounts> {
    let mut asked = amounts(claim.at("spec.resources.requests"))?;
    amount::raise(&mut asked, &amounts(claim.at("status.allocatedResources"))?);
    let size = asked.get("storage").copied().unwrap_or_default();
    let mut used = Amounts::from([("requests.storage".into(), size)]);

    let classes = [
        claim.annotation("volume.beta.kubernetes.io/storage-class"),
        claim.text("spec.storageClassName"),
    ];
    if let Some(class) = classes.into_iter().find(|class| !class.is_empty()) {
        used.insert(format!("{class}.{CLASS_DOMAIN}/requests.storage"), size);
        used.insert(format!("{class}.{CLASS_DOMAIN}/{CLAIMS}"), ONE);
    }
    Ok(used)
}

fn of_service(service: &Value) -> Amounts {
    let kind = service.text("spec.type");
    let ports = service.items("spec.ports");
    let node_ports = match kind {
        "LoadBalancer" if service.at("spec.allocateLoadBalancerNodePorts") == false => {
            ports.iter().filter(|port| port.has("nodePort")).count()
        }
        "LoadBalancer" | "NodePort" => ports.len(),
        _ => 0,
    };
    let balancers = u128::from(kind == "LoadBalancer");
    [
        ("services.nodeports".into(), node_ports as u128 * ONE),
        ("services.loadbalancers".into(), balancers * ONE),
    ]
    .into()
}

fn amounts(quantities: &Value) -> Result<Amounts> {
    amount::parse_all(quantities.as_object().into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_counts_until_its_deletion_is_overdue() {
        for (deleted, counts) in [
            ("2001-01-01T00:00:00Z", false),
            ("2999-01-01T00:00:00Z", true),
        ] {
            let pod = json!({"metadata": {
                "deletionTimestamp": deleted,
                "deletionGracePeriodSeconds": 30,
            }});
            assert_eq!(of("pods", &pod).unwrap().contains_key("pods"), counts);
        }
    }
}
