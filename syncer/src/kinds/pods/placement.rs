//! Where on the host a pod may run, and who may move it.

use kubeveil_controller::Json;
use kubeveil_program::guards::Allow;
use serde_json::Value;

use crate::{names::markers, resources::paths};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const EXPENDABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// In the `fieldPath` of a Binding's target, which nothing else reads: the host has chosen this
/// node.
pub(crate) const CHOSEN_BY_HOST: &str = "kubeveil.dev/host";

/// Those of a pod's tolerations that are allowed. A toleration of every taint becomes one for each
/// allowed key.
///
/// The others are dropped and not refused. A toleration only permits, so the many charts that
/// tolerate control-plane nodes run without it.
pub(crate) fn tolerations(spec: &Value, allow: &Allow) -> Vec<Value> {
    let mut kept = Vec::new();
    for toleration in spec.items("tolerations") {
        match toleration.text("key") {
            key if allow.tolerates(key) => kept.push(toleration.clone()),
            "" => kept.extend(allow.tolerations.iter().map(|key| {
                let mut narrower = toleration.clone();
                narrower.set("key", key.as_str());
                narrower
            })),
            _ => {}
        }
    }
    kept
}

/// Says why a pod could never run on the nodes of `--node-selector`.
pub(crate) fn check_selector(spec: &Value, required: &[(String, String)]) -> Result<(), String> {
    for (key, value) in required {
        if let Some(own) = spec["nodeSelector"][key]
            .as_str()
            .filter(|own| own != value)
        {
            return Err(format!(
                "the nodeSelector asks for {key}={own}, but this cluster runs only on nodes with \
                 {key}={value}"
            ));
        }
    }
    Ok(())
}

/// Tells the cluster autoscaler what it would conclude from the pod's controller, which the host
/// does not have.
pub(super) fn note_controller(original: &Value, annotations: &mut Value) {
    let controller = original
        .items(paths::OWNER_REFERENCES)
        .iter()
        .find(|owner| owner["controller"] == true);
    let expendable = Vec::from_iter(original.annotation(EXPENDABLE_VOLUMES).split(','));
    let has_local_data = original.items(paths::VOLUMES).iter().any(|volume| {
        let is_local = volume.has("hostPath")
            || (volume.has("emptyDir") && volume.text("emptyDir.medium") != "Memory");
        is_local && !expendable.contains(&volume.text("name"))
    });

    match controller.map_or("", |owner| owner.text("kind")) {
        "DaemonSet" => annotations[markers::DAEMON_SET_POD] = "true".into(),
        "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet"
            if !has_local_data && annotations[SAFE_TO_EVICT].is_null() =>
        {
            annotations[SAFE_TO_EVICT] = "true".into();
        }
        _ => {}
    }
}
