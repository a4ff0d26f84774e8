//! The addresses and ports that the host picks for a Service.

use kubeveil_controller::Json;
use serde_json::Value;

use crate::resources::paths;

const ALLOCATED: [&str; 5] = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "healthCheckNodePort",
];

/// Whether an API server would have to pick an address or a port for this Service.
pub(crate) fn lacks_allocation(service: &Value) -> bool {
    let spec = &service["spec"];
    let is_balancer = spec["type"] == "LoadBalancer";
    let has_node_ports = spec["type"] == "NodePort"
        || (is_balancer && spec["allocateLoadBalancerNodePorts"] != false);
    let is_dual_stack = spec.text("ipFamilyPolicy").ends_with("DualStack");

    let lacks_address = spec["type"] != "ExternalName" && spec.text("clusterIP").is_empty();
    let lacks_second_address = is_dual_stack && spec.items("clusterIPs").len() < 2;
    let lacks_node_port =
        has_node_ports && spec.items("ports").iter().any(|port| !port.has("nodePort"));
    let lacks_health_port =
        is_balancer && spec["externalTrafficPolicy"] == "Local" && !spec.has("healthCheckNodePort");
    lacks_address || lacks_second_address || lacks_node_port || lacks_health_port
}

/// What the host picked for a copy, as JSON pointers and values.
pub(crate) fn allocated_fields(copy: &Value) -> impl Iterator<Item = (String, &Value)> {
    let ports = copy.items(paths::PORTS).iter().enumerate();
    let node_ports =
        ports.map(|(index, port)| (format!("/spec/ports/{index}/nodePort"), &port["nodePort"]));
    let fields = ALLOCATED
        .iter()
        .map(|field| (format!("/spec/{field}"), &copy["spec"][field]));
    fields
        .chain(node_ports)
        .filter(|(_, value)| !value.is_null())
}
