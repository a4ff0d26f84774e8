//! The names that a certificate must cover.

use kubeveil_controller::{Json, Key};
use serde_json::Value;

/// Every name and address by which clients reach the replicas behind a Service, for their
/// certificate.
///
/// A `service` that is null, because it does not exist yet, gives the DNS names alone.
pub fn service_names(key: &Key, service: &Value) -> Vec<String> {
    let mut names = vec![key.name.clone()];
    for domain in ["", ".svc", ".svc.cluster.local"] {
        names.push(format!("{}.{}{domain}", key.name, key.namespace));
    }

    let mut addresses = Vec::from_iter(service.items("spec.clusterIPs"));
    addresses.extend(service.items("spec.externalIPs"));
    for balancer in service.items("status.loadBalancer.ingress") {
        addresses.extend([&balancer["hostname"], &balancer["ip"]]);
    }
    for address in addresses.into_iter().filter_map(Value::as_str) {
        // A headless Service says "None".
        if !matches!(address, "" | "None") {
            names.push(address.to_owned());
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_come_from_the_spec_and_the_status() {
        let service = json!({
            "spec": {"clusterIPs": ["None"], "externalIPs": ["192.0.2.1"]},
            "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.2"}, {"hostname": "lb.test"}]}},
        });
        assert_eq!(
            service_names(&Key::new("n", "s"), &service),
            [
                "s",
                "s.n",
                "s.n.svc",
                "s.n.svc.cluster.local",
                "192.0.2.1",
                "192.0.2.2",
                "lb.test"
            ]
        );
    }
}
