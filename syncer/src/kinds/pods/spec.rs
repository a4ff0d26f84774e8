//! A virtual pod as the host must run it: a pure function of the pod and its surroundings.

use crate::reference_fields::References;
use kubeveil_controller::Json;
use kubeveil_program::guards::Allow;
use serde_json::{Value, json};

use super::{affinity, environment, network, placement, tokens};
use crate::{
    Names,
    engine::{Fault, body_of},
    kinds::classes::is_system_priority,
};

/// What a pod's translation depends on, besides the pod.
pub(super) struct Surroundings<'a> {
    pub(super) names: &'a Names,
    pub(super) references: &'a References,
    pub(super) api_ip: &'a str,
    pub(super) dns_ip: Option<String>,
    /// The Services that the pod gets variables for.
    pub(super) services: Vec<Value>,
    /// Every virtual Namespace, if the pod's affinity needs them.
    pub(super) namespaces: Vec<Value>,
    pub(super) hosts_image: &'a str,
    pub(super) node_selector: &'a [(String, String)],
    pub(super) allow: &'a Allow,
    pub(super) maps_accounts: bool,
    pub(super) maps_priorities: bool,
}

pub(super) fn translate(around: &Surroundings<'_>, original: &Value) -> Result<Value, Fault> {
    let mut copy = body_of(original);
    for volume in copy.items_mut("spec.volumes") {
        if volume.remove("ephemeral").is_some() {
            let claim = ephemeral_claim(original, volume);
            volume["persistentVolumeClaim"] = json!({"claimName": claim});
        }
    }
    let namespace = original.text("metadata.namespace");
    around.references.rename(&mut copy, |_, name| {
        around.names.namespaced(namespace, name)
    });

    let spec = &mut copy["spec"];
    // A pod cannot be created with these. They follow as an update.
    spec.remove("ephemeralContainers");
    identity(around, original, spec)?;
    placement::check_selector(spec, around.node_selector).map_err(Fault::Unfit)?;
    scheduling(around, spec);
    affinity::translate(around, original, spec);
    environment::translate(around, spec);
    network::translate(around, original, spec)?;
    Ok(copy)
}

/// The virtual controller-manager makes the claim of a generic ephemeral volume, under this name.
pub(super) fn ephemeral_claim(pod: &Value, volume: &Value) -> String {
    format!("{}-{}", pod.text("metadata.name"), volume.text("name"))
}

/// The pod is a virtual service account, and gets no credential of the host's.
fn identity(around: &Surroundings<'_>, original: &Value, spec: &mut Value) -> Result<(), Fault> {
    spec.set("automountServiceAccountToken", false);
    if !around.maps_accounts {
        spec.remove("serviceAccountName");
        spec.remove("serviceAccount");
    }
    let mut sources = spec
        .items("volumes")
        .iter()
        .flat_map(|volume| volume.items("projected.sources"));
    if sources.any(|source| source.has("podCertificate") || source.has("clusterTrustBundle")) {
        return Err(Fault::Unfit(
            "podCertificate and clusterTrustBundle volumes would come from the host".into(),
        ));
    }
    tokens::mount(
        &around.names.token_secret(original.text("metadata.uid")),
        spec,
    );
    Ok(())
}

fn scheduling(around: &Surroundings<'_>, spec: &mut Value) {
    // The host's admission derives these from its own classes, and refuses a pod that brings them.
    for derived in ["priority", "preemptionPolicy", "overhead"] {
        spec.remove(derived);
    }
    let class = spec.remove("priorityClassName");
    let class = class.as_ref().and_then(Value::as_str).and_then(|name| {
        let is_hosts = around
            .allow
            .priority_classes
            .iter()
            .any(|allowed| allowed == name);
        let is_own = around.maps_priorities && !is_system_priority(name);
        is_hosts
            .then(|| name.to_owned())
            .or_else(|| is_own.then(|| around.names.cluster_scoped(name)))
    });
    spec.set("priorityClassName", class);
    spec.set("tolerations", placement::tolerations(spec, around.allow));
    for (key, value) in around.node_selector {
        spec["nodeSelector"][key] = value.as_str().into();
    }
}
