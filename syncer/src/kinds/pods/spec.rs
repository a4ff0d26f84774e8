//! A virtual pod as the host must run it: a pure function of the pod and its [`PodInputs`].

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::{affinity, environment, inputs::PodInputs, network, placement, tokens};
use crate::{
    engine::{SyncError, body_of},
    kinds::priority_classes::is_system_priority,
    resources::paths,
};

pub(super) fn translate(inputs: &PodInputs<'_>, original: &Value) -> Result<Value, SyncError> {
    let mut copy = body_of(original);
    for volume in copy.items_mut(paths::VOLUMES) {
        if volume.remove("ephemeral").is_some() {
            let claim = ephemeral_claim(original, volume);
            volume["persistentVolumeClaim"] = json!({"claimName": claim});
        }
    }

    let namespace = original.namespace();
    inputs.references.rename(&mut copy, |_, name| {
        inputs.names.namespaced(namespace, name)
    });

    let spec = &mut copy["spec"];
    // A pod cannot be created with ephemeral containers. They follow as an update.
    spec.remove("ephemeralContainers");
    identity(inputs, original, spec)?;
    placement::check_selector(spec, inputs.node_selector).map_err(SyncError::Invalid)?;
    scheduling(inputs, spec);
    affinity::translate(inputs, original, spec);
    environment::translate(inputs, spec);
    network::translate(inputs, original, spec)?;
    Ok(copy)
}

/// The virtual controller-manager makes the claim of a generic ephemeral volume, under this name.
pub(super) fn ephemeral_claim(pod: &Value, volume: &Value) -> String {
    format!("{}-{}", pod.name(), volume.text("name"))
}

/// The pod is a virtual service account, and gets no credential of the host's.
fn identity(inputs: &PodInputs<'_>, original: &Value, spec: &mut Value) -> Result<(), SyncError> {
    spec.set("automountServiceAccountToken", false);
    if !inputs.maps_accounts {
        spec.remove("serviceAccountName");
        spec.remove("serviceAccount");
    }

    let mut sources = spec
        .items("volumes")
        .iter()
        .flat_map(|volume| volume.items("projected.sources"));
    if sources.any(|source| source.has("podCertificate") || source.has("clusterTrustBundle")) {
        return Err(SyncError::Invalid(
            "podCertificate and clusterTrustBundle volumes would come from the host".into(),
        ));
    }
    tokens::mount(&inputs.names.token_secret(original.uid()), spec);
    Ok(())
}

fn scheduling(inputs: &PodInputs<'_>, spec: &mut Value) {
    // The host's admission derives these from its own classes, and refuses a pod that brings them.
    for derived in ["priority", "preemptionPolicy", "overhead"] {
        spec.remove(derived);
    }
    if let Some(Value::String(name)) = spec.remove("priorityClassName") {
        spec.set("priorityClassName", priority_class(inputs, name));
    }

    let mut tolerations = placement::tolerations(spec, inputs.allow);
    tolerations.retain(|own| !inputs.tolerations.contains(own));
    tolerations.extend_from_slice(inputs.tolerations);
    spec.set("tolerations", tolerations);
    for (key, value) in inputs.node_selector {
        spec["nodeSelector"][key] = value.as_str().into();
    }
}

/// The host's name for a pod's class: an allowed class of the host's, or the copy of the tenant's.
fn priority_class(inputs: &PodInputs<'_>, name: String) -> Option<String> {
    if inputs.allow.priority_classes.contains(&name) {
        Some(name)
    } else if inputs.maps_priorities && !is_system_priority(&name) {
        Some(inputs.names.cluster_scoped(&name))
    } else {
        None
    }
}
