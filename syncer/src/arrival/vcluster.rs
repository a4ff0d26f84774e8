//! Takes over what vcluster kept up inside the virtual cluster.

use kubeveil_controller::{Json, Key, Scope};
use serde_json::Value;

use super::Rewriter;
use crate::{
    Error,
    context::Context,
    kinds::imports::{self, Import},
    names::markers,
    resources::{API_SERVICES, DEPLOYMENTS, ENDPOINTS, NODES, SERVICES, VOLUMES},
};

const FAKE_VOLUME: &str = "vcluster.loft.sh/fake-pv";
const REPLICATED: &str = "vcluster.loft.sh/controlled-by=vcluster";
const HOST_VOLUME: &str = "vcluster.loft.sh/host-pv";

pub(super) async fn settle(
    context: &Context,
    rewriter: &Rewriter<'_>,
    imports: &[Import],
) -> Result<(), Error> {
    remove_replicated_services(rewriter).await?;
    for import in imports {
        imports::inherit(context, import).await?;
    }

    let everything = Scope::default();
    rewriter.all(&NODES, &everything, mark_as_mirror).await?;
    // Taken for the tenant's own, such a volume would be copied to the host a second time.
    let stands_for_hosts = |volume: &mut Value| {
        if volume.label(FAKE_VOLUME) == "true" || !volume.annotation(HOST_VOLUME).is_empty() {
            mark_as_mirror(volume);
        }
    };
    rewriter
        .all(&VOLUMES, &everything, stands_for_hosts)
        .await?;

    // vcluster's CoreDNS has a selector that no update can change, so it goes on as it is.
    let leave_alone = |dns: &mut Value| dns["metadata"]["labels"][markers::OWN_DNS] = "true".into();
    rewriter
        .one(
            &DEPLOYMENTS,
            &Key::new("kube-system", "coredns"),
            leave_alone,
        )
        .await?;
    remove_metrics_api(rewriter).await
}

/// They are headless, with endpoints that nothing keeps up any more. An import takes their place.
async fn remove_replicated_services(rewriter: &Rewriter<'_>) -> Result<(), Error> {
    for resource in [ENDPOINTS, SERVICES] {
        for object in rewriter
            .list(&resource, &Scope::labelled(REPLICATED))
            .await?
        {
            rewriter.delete(&resource, &Key::of(&object)).await?;
        }
    }
    Ok(())
}

fn mark_as_mirror(object: &mut Value) {
    object["metadata"]["labels"][markers::MIRROR] = "true".into();
}

/// vcluster served this API from its own process. An admission policy guards both objects.
async fn remove_metrics_api(rewriter: &Rewriter<'_>) -> Result<(), Error> {
    let key = Key::new("kube-system", "metrics-server");
    let service = rewriter.get(&SERVICES, &key).await?;
    if service.is_some_and(|service| service.text("spec.externalName") == "localhost") {
        rewriter
            .delete(&API_SERVICES, &Key::cluster("v1beta1.metrics.k8s.io"))
            .await?;
        rewriter.delete(&SERVICES, &key).await?;
    }
    Ok(())
}
