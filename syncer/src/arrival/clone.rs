//! Takes from a clone's objects all that belongs to the cluster that they came from.

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Scope};
use serde_json::{Value, json};

use super::{Rewriter, unplace};
use crate::{
    Error,
    context::Context,
    engine::{Copier, SyncError},
    error::Doing,
    kinds::{
        claims::drop_controller_annotations,
        services::{self, Services},
    },
    names::markers,
    resources::{CLAIMS, PODS, SECRETS, SERVICES, paths},
    switches::Switches,
};

pub(super) async fn settle(
    context: &Arc<Context>,
    rewriter: &Rewriter<'_>,
    on: &Switches,
) -> Result<(), Error> {
    if on.syncs(&SERVICES) {
        readdress_services(context, rewriter).await?;
    }
    rewriter.uncopied(&CLAIMS, on, unbind).await?;
    rewriter.uncopied(&PODS, on, unplace).await?;

    // Such a token opens the other cluster. The controller-manager puts in one of this cluster's.
    let tokens = Scope::default().with_fields("type=kubernetes.io/service-account-token");
    rewriter
        .all(&SECRETS, &tokens, |secret| drop(secret.remove("data")))
        .await
}

/// The claim gets a new, empty volume.
fn unbind(claim: &mut Value) {
    claim.remove(paths::VOLUME_NAME);
    drop_controller_annotations(claim);
    claim["status"] = json!({"phase": "Pending"});
}

/// A Service that kept its address would lead the clone's pods to the other cluster's, so one that
/// cannot get another stops the start.
async fn readdress_services(context: &Arc<Context>, rewriter: &Rewriter<'_>) -> Result<(), Error> {
    let copier = services::copier(context);
    let cached = context.originals(&SERVICES);
    let tenants_own = Scope::labelled(format!("!{}", markers::MIRROR));
    for listed in rewriter.list(&SERVICES, &tenants_own).await? {
        let key = Key::of(&listed);
        let Some(service) = rewriter.get(&SERVICES, &key).await? else {
            continue;
        };
        if services::is_api_service(&key) || matches!(service.text(paths::CLUSTER_IP), "" | "None")
        {
            continue;
        }

        let copy = allocate(context, &copier, service).await;
        let copy = copy.doing(format!("give the clone's Service {key} an address"))?;
        let take_allocation = |service: &mut Value| {
            remove_outside_addresses(service);
            for (pointer, value) in services::allocated_fields(&copy) {
                if let Some(field) = service.pointer_mut(&pointer) {
                    *field = value.clone();
                }
            }
            service["status"] = copy["status"].clone();
        };
        rewriter.one(&SERVICES, &key, take_allocation).await?;
        // Pods are given addresses from the cache.
        if let Some(stored) = rewriter.get(&SERVICES, &key).await? {
            cached.catch_up(&stored).await;
        }
    }
    Ok(())
}

/// With these, the clone would compete for the other cluster's traffic.
fn remove_outside_addresses(service: &mut Value) {
    service.remove("spec.externalIPs");
    service.remove("spec.loadBalancerIP");
}

/// The host's copy, with addresses and ports of the host's choice.
async fn allocate(
    context: &Context,
    copier: &Copier<Services>,
    mut service: Value,
) -> Result<Value, SyncError> {
    for path in [
        paths::CLUSTER_IP,
        "spec.clusterIPs",
        "spec.healthCheckNodePort",
    ] {
        service.remove(path);
    }
    remove_outside_addresses(&mut service);
    for port in service.items_mut(paths::PORTS) {
        port.remove("nodePort");
    }
    let copy = copier
        .sync_ahead(&service, false)
        .await?
        .ok_or(SyncError::StaleCache)?;
    for address in copy
        .items("spec.clusterIPs")
        .iter()
        .filter_map(Value::as_str)
    {
        services::cover(context, address).await?;
    }
    Ok(copy)
}
