//! Manifests that were exported from another tenant, and so carry that tenant's markers.

use serde_json::Value;

use crate::model::labels::TENANT_LABEL;
use crate::model::markers::Markers;
use crate::model::tenant::TenantName;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Takes another tenant's markers off a manifest. They say where it came from, and ask for nothing.
pub(super) fn disown(tenant: &TenantName, manifest: &mut Value) {
    if owner(manifest).is_some_and(|owner| owner != tenant.as_str()) {
        Markers::remove_from(manifest);
    }
}

/// Whether `kubectl apply` made this merge patch from a manifest. A patch that sets the label by
/// hand is refused.
pub(super) fn is_from_manifest(patch: &Value, stored: &Value) -> bool {
    let applied = [patch, stored]
        .into_iter()
        .find_map(|object| object["metadata"]["annotations"][LAST_APPLIED].as_str());
    let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
    applied.is_some_and(|applied| owner(&applied) == owner(patch))
}

fn owner(namespace: &Value) -> Option<&str> {
    namespace["metadata"]["labels"][TENANT_LABEL].as_str()
}
