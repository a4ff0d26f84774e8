//! Services. The host assigns their addresses and ports, at admission: see `crate::admission`.

use kubeveil_controller::{Json, Key, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

use crate::{
    Names,
    context::Context,
    engine::{Fault, Kind, Treatment, body_of, replace_body},
    resources::SERVICES,
    switches::Switch,
};

const ALLOCATED: [&str; 5] = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "healthCheckNodePort",
];

/// In place of an `externalName` that the host must not follow.
const NOWHERE: &str = "not-allowed.invalid";

pub(crate) struct Services {
    names: Names,
    /// Pods resolve an `externalName` by the virtual Service. Only the host's ingress controller
    /// reads the copy.
    hides_external_names: bool,
}

impl Services {
    pub(super) fn new(context: &Context) -> Self {
        let is_allowed = context
            .allow()
            .service_types
            .iter()
            .any(|kind| kind == "ExternalName");
        Self {
            names: context.names.clone(),
            hides_external_names: context.syncs(Switch::Ingresses) && !is_allowed,
        }
    }

    fn is_hidden(&self, original: &Value) -> bool {
        self.hides_external_names
            && self
                .names
                .service_domain(original.text("spec.externalName"))
                .is_none()
    }
}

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
            let mut mapped = self
                .names
                .selector(&selector, Some(original.text("metadata.namespace")));
            copy.set("spec.selector", mapped.remove("matchLabels"));
        }
        if let Some(name) = original.at("spec.externalName").as_str() {
            let hidden = self.is_hidden(original).then(|| NOWHERE.into());
            copy.set(
                "spec.externalName",
                self.names
                    .service_domain(name)
                    .or(hidden)
                    .unwrap_or_else(|| name.into()),
            );
        }
        Ok(copy)
    }

    fn treatment(&self, original: &Value, breach: &Breach) -> Treatment {
        match breach {
            Breach::ServiceType(kind) if kind != "ExternalName" => Treatment::Refused,
            Breach::ServiceType(_) if self.is_hidden(original) => Treatment::LeftOut,
            Breach::ServiceType(_) => Treatment::Harmless,
            _ => Treatment::Refused,
        }
    }

    fn is_left_out(&self, copy: &Value) -> bool {
        copy.text("spec.externalName") == NOWHERE
    }

    /// The host's admission may have picked a class of load balancer, which cannot change.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let class = copy.remove("spec.loadBalancerClass");
        let mut body = self.translate(original)?;
        // A name from before the guards may stay.
        if self.is_hidden(original)
            && copy.at("spec.externalName") == original.at("spec.externalName")
        {
            body.set(
                "spec.externalName",
                original.at("spec.externalName").clone(),
            );
        }
        replace_body(copy, body);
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
        let wanted = original.text("spec.clusterIP");
        let given = copy.text("spec.clusterIP");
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
    let has_node_ports = spec["type"] == "NodePort"
        || (is_balancer && spec["allocateLoadBalancerNodePorts"] != false);
    let is_dual_stack = spec.text("ipFamilyPolicy").ends_with("DualStack");
    (spec["type"] != "ExternalName" && spec.text("clusterIP").is_empty())
        || (is_dual_stack && spec.items("clusterIPs").len() < 2)
        || (has_node_ports && spec.items("ports").iter().any(|port| !port.has("nodePort")))
        || (is_balancer
            && spec["externalTrafficPolicy"] == "Local"
            && !spec.has("healthCheckNodePort"))
}

/// What the host picked for a copy, as JSON pointers and values.
pub(crate) fn allocated_fields(copy: &Value) -> impl Iterator<Item = (String, &Value)> {
    let ports = copy.items("spec.ports").iter().enumerate();
    let node_ports =
        ports.map(|(index, port)| (format!("/spec/ports/{index}/nodePort"), &port["nodePort"]));
    let fields = ALLOCATED
        .iter()
        .map(|field| (format!("/spec/{field}"), &copy["spec"][field]));
    fields
        .chain(node_ports)
        .filter(|(_, value)| !value.is_null())
}
