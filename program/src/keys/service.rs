//! The names that a certificate must cover.

use serde_json::Value;

use kubeveil_controller::{Json, Key};

/// Every name and address by which clients reach the replicas behind a Service, for their
/// certificate.
///
/// A `service` that is null, because it does not exist yet, gives the DNS names alone.
pub fn service_names(key: &Key, service: &Value) -> Vec<String> {
    let dns_names = ["", ".svc", ".svc.cluster.local"]
        .map(|domain| format!("{}.{}{domain}", key.name, key.namespace));
    let balancers = service.items("status.loadBalancer.ingress").iter();
    let addresses = (service
        .items("spec.clusterIPs")
        .iter()
        .chain(service.items("spec.externalIPs")))
    .chain(balancers.flat_map(|entry| [&entry["hostname"], &entry["ip"]]))
    .filter_map(Value::as_str)
    // A headless Service says "None".
    .filter(|address| !["", "None"].contains(address));
    [key.name.clone()]
        .into_iter()
        .chain(dns_names)
        .chain(addresses.map(str::to_owned))
        .collect()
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
