//! CoreDNS, as an ordinary virtual Deployment.

use kubeveil_controller::{Cache, Json, Key, Resource};
use serde_json::Value;

use crate::{
    Error,
    context::Context,
    error::Doing,
    names::markers,
    resources::{CONFIG_MAPS, DEPLOYMENTS, SERVICE_ACCOUNTS, SERVICES},
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// What the manifests consist of.
const RESOURCES: &[Resource] = &[
    SERVICES,
    SERVICE_ACCOUNTS,
    CONFIG_MAPS,
    Resource::cluster(RBAC, "ClusterRole", "clusterroles"),
    Resource::cluster(RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    DEPLOYMENTS,
];

/// Brings everything up to date but the Corefile and the number of replicas, which are the
/// tenant's.
pub(super) async fn install(context: &Context, services: &Cache) -> Result<(), Error> {
    let deployments = context.virtual_cluster.api(&DEPLOYMENTS);
    let running = deployments.get(&Key::new("kube-system", "coredns")).await;
    let running = running.doing("read the Deployment of CoreDNS")?;
    if running.is_some_and(|running| running.label(markers::OWN_DNS) == "true") {
        return Ok(());
    }

    for document in include_str!("../../manifests/coredns.yaml").split("\n---\n") {
        let mut object: Value =
            serde_saphyr::from_str(document).doing("read the built-in manifests")?;
        for container in object.items_mut("spec.template.spec.containers") {
            container.set("image", context.options.coredns_image.as_str());
        }

        let kind = object.text("kind");
        let action = format!("apply the {kind} of CoreDNS");
        let resource = RESOURCES.iter().find(|resource| resource.kind == kind);
        let resource = resource.ok_or("unknown kind").doing(&action)?;
        let api = context.virtual_cluster.api(resource);
        if *resource == CONFIG_MAPS && api.get(&Key::of(&object)).await.doing(&action)?.is_some() {
            continue;
        }

        let applied = api.apply(&object).await.doing(action)?;
        // Pods are given the Service's address from the cache.
        if *resource == SERVICES {
            services.catch_up(&applied).await;
        }
    }
    Ok(())
}
