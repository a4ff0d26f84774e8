//! Tells the tenant at once what the guards would hold back. The copiers do not rely on it.

use std::collections::BTreeSet;

use kubeveil_controller::Json;
use kubeveil_program::admission::{Admitted, Review, put};
use kubeveil_program::guards::{Breach, addresses};
use serde_json::Value;

use crate::{
    config::Config,
    context::Context,
    kinds::{self, pods::placement},
    resources::VOLUMES,
    switches::Switches,
};

const TEMPLATE: &str = "spec.template";

/// An error is the reason for a refusal, in words for the tenant.
pub(super) fn review(
    context: &Context,
    config: &Config,
    review: &Review,
) -> Result<Admitted, String> {
    let object = review.object();
    let kind = object.text("kind");
    let on = config.switches(&context.options)?;
    if !is_reviewed(kind, &on) {
        return Ok(Admitted::default());
    }

    // These two never reach the host themselves, but decide where pods would run.
    if kind == "Binding" {
        return Err("the host's scheduler places this cluster's pods; use a nodeSelector".into());
    }
    if kind == "DaemonSet" {
        return Ok(narrow_daemon_set(config, object, review.old_object()));
    }

    if kind == "Pod" {
        placement::check_selector(&object["spec"], &context.options.node_selector)?;
    }
    let earlier = Some(review.old_object()).filter(|earlier| !earlier.is_null());
    let breaches = context.guards(&config.allow).new_breaches(object, earlier);
    judge(object, breaches, &on)
}

/// Whether a synced kind that is on asks for the review of such objects.
fn is_reviewed(object_kind: &str, on: &Switches) -> bool {
    let synced = kinds::ALL.iter().filter(|kind| on.has(kind.name));
    synced
        .flat_map(|kind| kind.behaviour.reviewed)
        .any(|reviewed| reviewed.kind == object_kind)
}

/// Refuses what a copier would hold back, and warns of what it would leave out.
fn judge(object: &Value, breaches: BTreeSet<Breach>, on: &Switches) -> Result<Admitted, String> {
    let of_pods: BTreeSet<_> = addresses(object)
        .filter(|(_, entry)| entry.text("targetRef.kind") == "Pod")
        .map(|(address, _)| address)
        .collect();

    let mut admitted = Admitted::default();
    for breach in breaches {
        match &breach {
            // Only the copiers know which of these are the tenant's own.
            Breach::Address(address) if of_pods.contains(address.as_str()) => {}
            Breach::VolumeName(_) if on.syncs(&VOLUMES) => {}
            Breach::ServiceType(kind) if kind == "ExternalName" => {}
            Breach::Taint(_) | Breach::EveryTaint | Breach::AnyVolume => {
                admitted.warnings.push(breach.to_string());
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
    if kept == spec.items("tolerations") || set.at(TEMPLATE) == earlier.at(TEMPLATE) {
        return Admitted::default();
    }
    Admitted {
        patch: vec![put("/spec/template/spec/tolerations", kept)],
        warnings: vec!["its tolerations were narrowed to the taints in allow.tolerations".into()],
    }
}
