//! Tells the tenant at once what the guards would hold back. The copiers do not rely on it.

use std::collections::BTreeSet;

use kubeveil_controller::{
    Json,
    guards::{Breach, addresses},
};
use serde_json::{Value, json};

use crate::{config::Config, context::Context, kinds::placement, switches::Switch};

/// What admission has to say about an object that it lets pass.
#[derive(Default)]
pub(super) struct Remarks {
    pub(super) patch: Vec<Value>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn review(
    context: &Context,
    config: &Config,
    request: &Value,
) -> Result<Remarks, String> {
    let (object, on) = (&request["object"], config.switches(&context.options)?);
    let earlier = Some(&request["oldObject"]).filter(|earlier| !earlier.is_null());
    let (kind, mut remarks) = (object.text("kind"), Remarks::default());
    let switch = match kind {
        "Binding" | "DaemonSet" | "Pod" => Switch::Pods,
        "Endpoints" | "EndpointSlice" => Switch::Endpoints,
        "Ingress" => Switch::Ingresses,
        "PersistentVolumeClaim" => Switch::Claims,
        _ => Switch::Services,
    };
    match kind {
        _ if !on.has(switch) => return Ok(remarks),
        "Binding" => {
            return Err(
                "the host's scheduler places this cluster's pods; use a nodeSelector".into(),
            );
        }
        "DaemonSet" => return Ok(narrow_daemon_set(config, object, &request["oldObject"])),
        "Pod" => placement::check_selector(&object["spec"], &context.options.node_selector)?,
        _ => {}
    }
    let of_pods = addresses(object).filter(|(_, entry)| entry.text("targetRef.kind") == "Pod");
    let of_pods = BTreeSet::from_iter(of_pods.map(|(address, _)| address));
    for breach in context.guards(&config.allow).new_breaches(object, earlier) {
        match &breach {
            // Only the copiers know which of these are the tenant's own.
            Breach::Address(address) if of_pods.contains(address.as_str()) => {}
            Breach::VolumeName(_) if on.has(Switch::Volumes) => {}
            Breach::ServiceType(kind) if kind == "ExternalName" => {}
            Breach::Taint(_) | Breach::EveryTaint | Breach::AnyVolume => {
                remarks.warnings.push(breach.to_string())
            }
            _ => return Err(breach.to_string()),
        }
    }
    Ok(remarks)
}

/// A DaemonSet picks its nodes by its tolerations, so it must have those that its pods will have on
/// the host.
fn narrow_daemon_set(config: &Config, set: &Value, earlier: &Value) -> Remarks {
    let spec = set.at("spec.template.spec");
    let kept = placement::tolerations(spec, &config.allow);
    // A change to the template would replace all its pods.
    if kept == spec.items("tolerations") || set.at("spec.template") == earlier.at("spec.template") {
        return Remarks::default();
    }
    Remarks {
        patch: vec![json!({"op": "add", "path": "/spec/template/spec/tolerations", "value": kept})],
        warnings: vec!["its tolerations were narrowed to the taints in allow.tolerations".into()],
    }
}
