//! Services. The host assigns their addresses and ports, at admission: see `crate::admission`.

use kubeveil_controller::{Json, Key, Resource};
use serde_json::{Value, json};

use crate::{
    Names,
    engine::{Fault, Kind, body_of, replace_body},
    resources::SERVICES,
};

const ALLOCATED: [&str; 5] =
    ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"];

pub(crate) struct Services(pub(super) Names);

impl Kind for Services {
    fn resource(&self) -> Resource {
        SERVICES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_api_service(&Key::of(original))
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = body_of(original);
        if original.entries("spec.selector").next().is_some() {
            let selector = json!({"matchLabels": original.at("spec.selector")});
            let mut mapped = self.0.selector(&selector, Some(original.text("metadata.namespace")));
            copy.set("spec.selector", mapped.remove("matchLabels"));
        }
        Ok(copy)
    }

    /// The host's admission may have picked a class of load balancer, which cannot change.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let class = copy.remove("spec.loadBalancerClass");
        replace_body(copy, self.translate(original)?);
        if copy.text("spec.type") == "LoadBalancer" && !copy.has("spec.loadBalancerClass") {
            copy.set("spec.loadBalancerClass", class);
        }
        Ok(())
    }

    fn reflect(&self, copy: &Value, original: &mut Value) {
        if copy.at("spec.type") == original.at("spec.type") {
            original["status"] = copy["status"].clone();
        }
    }

    fn must_replace(&self, original: &Value, copy: &Value) -> bool {
        let (wanted, given) = (original.text("spec.clusterIP"), copy.text("spec.clusterIP"));
        !wanted.is_empty() && !given.is_empty() && wanted != given
    }
}

pub(crate) fn is_api_service(key: &Key) -> bool {
    key.namespace == "default" && key.name == "kubernetes"
}

/// Whether an API server would have to pick an address or a port for this Service.
pub(crate) fn lacks_allocation(service: &Value) -> bool {
    let spec = &service["spec"];
    let is_balancer = spec["type"] == "LoadBalancer";
    let has_node_ports =
        spec["type"] == "NodePort" || (is_balancer && spec["allocateLoadBalancerNodePorts"] != false);
    let is_dual_stack = spec.text("ipFamilyPolicy").ends_with("DualStack");
    (spec["type"] != "ExternalName" && spec.text("clusterIP").is_empty())
        || (is_dual_stack && spec.items("clusterIPs").len() < 2)
        || (has_node_ports && spec.items("ports").iter().any(|port| !port.has("nodePort")))
        || (is_balancer && spec["externalTrafficPolicy"] == "Local" && !spec.has("healthCheckNodePort"))
}

/// What the host picked for a copy, as JSON pointers and values.
pub(crate) fn allocated_fields(copy: &Value) -> impl Iterator<Item = (String, &Value)> {
    let ports = copy.items("spec.ports").iter().enumerate();
    let node_ports = ports.map(|(index, port)| (format!("/spec/ports/{index}/nodePort"), &port["nodePort"]));
    let fields = ALLOCATED.iter().map(|field| (format!("/spec/{field}"), &copy["spec"][field]));
    fields.chain(node_ports).filter(|(_, value)| !value.is_null())
}
