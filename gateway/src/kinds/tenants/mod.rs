//! A tenant reads its own Tenant, cut down to its limits, its use of them, and what it is allowed.

use kubeveil_controller::Json;
use kubeveil_view::{Form, Share};
use serde::Deserialize;
use serde_json::{Value, json};

use super::contract::{Context, Kind, Serving};
use crate::model::crd_budget::CrdAmount;
use crate::model::tenant::Tenant;

pub(super) const KINDS: &[Kind] = &[Kind::new(
    "kubeveil.dev",
    "tenants",
    Serving::Filtered(|context| Box::pin(async { Ok(Some(share(context))) })),
)];

/// Only what is listed is shown. The rest names the host's users and roles, or is the operator's.
const METADATA: [&str; 5] = [
    "name",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
];
const SPEC: &[&str] = &[
    "allow",
    "containerDefaults",
    "expiresAt",
    "namespaceQuota",
    "placement",
    "quota",
    "restrict",
];

fn share(context: &Context) -> Share {
    let name = context.tenant.name.clone();
    let context = context.clone();
    Share::new(move |host_name| host_name == name.as_str()).converted_by(move |item, form| {
        match form {
            Form::Object => show(&context, item),
            Form::Row => item
                .at_mut("object")
                .is_some_and(|object| show(&context, object)),
        }
    })
}

fn show(context: &Context, object: &mut Value) -> bool {
    // A resumed watch may replay an earlier tenant of this name.
    if object.uid() != context.tenant.uid {
        return false;
    }
    let mut shown = pick(object, &["apiVersion", "kind"]);
    shown["metadata"] = pick(&object["metadata"], &METADATA);
    if object.has("spec")
        && let Ok(tenant) = Tenant::deserialize(&*object)
    {
        shown["spec"] = limits(&tenant, &object["spec"]);
        shown["status"] = usage(context, &tenant);
    }
    *object = shown;
    true
}

/// With the defaults that the Tenant leaves unsaid.
fn limits(tenant: &Tenant, written: &Value) -> Value {
    let spec = &tenant.spec;
    let crds = spec.crd_limit.for_tenant();
    let mut limits = pick(written, SPEC);
    limits["podSecurity"] = json!(spec.pod_security);
    limits["namespaceLimit"] = spec.effective_namespace_limit().into();
    limits["objectLimit"] = spec.effective_object_limit().into();
    limits["crdLimit"] = json!({"count": crds.count, "mebibytes": crds.bytes >> 20});
    limits
}

fn usage(context: &Context, tenant: &Tenant) -> Value {
    let status = tenant.status.clone().unwrap_or_default();
    let definitions = context.directory.definitions_of(&context.tenant.name);
    let crds = CrdAmount::of(definitions.iter().map(|one| one.summary.bytes));
    let mut usage = json!({
        "namespaces": status.namespaces,
        "full": status.full,
        "crds": {"count": crds.count, "mebibytes": crds.bytes.div_ceil(1 << 20)},
    });
    let used = status.quota.unwrap_or_default().in_use(&tenant.spec.quota);
    usage.set("quota.used", json!(used.unwrap_or_default()));
    usage
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    let present = keys.iter().filter(|key| object.has(key));
    present.map(|key| (*key, object[*key].clone())).collect()
}
