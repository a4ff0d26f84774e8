//! Gives a new pod its tenant's placement and pull secrets. What the pod has itself stays, for the
//! admission policies to judge.

use kubeveil_controller::Json;
use kubeveil_program::admission::{Admitted, Review, put};
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use super::tenant_of;
use crate::directory::Directory;
use crate::model::tenant::TenantSpec;

pub(super) async fn add(directory: &Directory, review: &Review) -> Result<Admitted, Status> {
    let name = tenant_of(directory, review.namespace()).await?;
    let Some(tenant) = directory.tenant(&name) else {
        return Err(Status::unavailable("the pod's tenant is not known"));
    };
    Ok(Admitted {
        patch: patch(tenant.spec(), &review.object()["spec"]),
        warnings: Vec::new(),
    })
}

fn patch(tenant: &TenantSpec, given: &Value) -> Vec<Value> {
    let placement = &tenant.placement;
    let mut spec = given.clone();

    let placed = placement
        .node_selector
        .iter()
        .map(|(key, value)| (&**key, &**value));
    spec.set(
        "nodeSelector",
        Value::from_iter(placed.chain(given.entries("nodeSelector"))),
    );
    if !given.has("runtimeClassName") {
        spec.set("runtimeClassName", placement.runtime_class.clone());
    }
    let tolerations = placement
        .tolerations
        .iter()
        .map(|one| ("tolerations", json!(one)));
    let secrets = tenant
        .pull_secrets()
        .map(|name| ("imagePullSecrets", json!({"name": name})));
    for (list, item) in tolerations.chain(secrets) {
        if !spec.items(list).contains(&item) {
            spec.push(list, item);
        }
    }

    [
        "nodeSelector",
        "runtimeClassName",
        "tolerations",
        "imagePullSecrets",
    ]
    .into_iter()
    .filter(|field| spec[field] != given[field])
    .map(|field| put(&format!("/spec/{field}"), spec[field].clone()))
    .collect()
}
