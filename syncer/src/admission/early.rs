//! Tells the tenant at once what the guards would hold back. The copiers do not rely on it.

use std::collections::BTreeSet;

use kubeveil_controller::Json;
use kubeveil_program::admission::{Admitted, Review, put};
use kubeveil_program::guards::{Breach, addresses};
use serde_json::Value;

use crate::{config::Config, context::Context, kinds::placement, switches::Switch};

pub(super) fn review(
    context: &Context,
    config: &Config,
    review: &Review,
) -> Result<Admitted, String> {
    let object = review.object();
    let on = config.switches(&context.options)?;
    let earlier = Some(review.old_object()).filter(|earlier| !earlier.is_null());
    let kind = object.text("kind");
    let mut admitted = Admitted::default();
    let switch = match kind {
        "Binding" | "DaemonSet" | "Pod" => Switch::Pods,
        "Endpoints" | "EndpointSlice" => Switch::Endpoints,
        "Ingress" => Switch::Ingresses,
        "PersistentVolumeClaim" => Switch::Claims,
        _ => Switch::Services,
    };
    match kind {
        _ if !on.has(switch) => return Ok(admitted),
        "Binding" => {
            return Err(
                "the host's scheduler places this cluster's pods; use a nodeSelector".into(),
            );
        }
        "DaemonSet" => return Ok(narrow_daemon_set(config, object, review.old_object())),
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
                admitted.warnings.push(breach.to_string())
            }
            _ => return Err(breach.to_string()),
        }
    }
    Ok(admitted)
}

/// A DaemonSet picks its nodes by its tolerations, so it must have those that its pods will have on
/// the host.
fn narrow_daemon_set(config: &Config, set: &Value, earlier: &Value) -> Admitted {
    let spec = set.at("spec.template.spec");
    let kept = placement::tolerations(spec, &config.allow);
    // A change to the template would replace all its pods.
    if kept == spec.items("tolerations") || set.at("spec.template") == earlier.at("spec.template") {
        return Admitted::default();
    }
    Admitted {
        patch: vec![put("/spec/template/spec/tolerations", kept)],
        warnings: vec!["its tolerations were narrowed to the taints in allow.tolerations".into()],
    }
}
