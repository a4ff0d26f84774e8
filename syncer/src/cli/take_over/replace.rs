//! The last step under the chart, after which vcluster cannot start any more. It can be run again.

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::Json;
use kubeveil_program::Deletion;
use serde_json::{Value, json};

use super::old;
use crate::{
    Error,
    cli::{
        chart::{Helm, Progress, Release, Rendered},
        target::CHART_LABEL,
    },
    context::OwnerService,
    error::Doing,
    resources::{CLAIMS, SERVICE_ACCOUNTS, SERVICES, paths},
};

/// On the Service, for as long as this step is unfinished: the values that come from the vcluster's
/// objects, which this step deletes.
const BEGUN: &str = "kubeveil.dev/take-over";

/// vcluster may have come without Helm, and has itself made the Secrets for its exported kubeconfigs.
pub(super) const TAKE_OWNERSHIP: &str = "--take-ownership";

/// The values that keep the virtual cluster as it was, where the chart's defaults would not.
pub(super) fn inherited_values(version: KubernetesVersion, has_network_policy: bool) -> String {
    let policies = json!({"networkPolicy": {"enabled": has_network_policy}});
    json!({"kubernetesVersion": version.to_string(), "policies": policies}).to_string()
}

/// The inherited values, if an earlier run has staged the state and deleted vcluster's control plane.
pub(super) async fn unfinished(
    release: &Release,
    service: &Value,
) -> Result<Option<String>, Error> {
    let workloads = old::workloads(release).await?;
    let can_start = workloads
        .iter()
        .any(|(_, workload)| workload.name() == release.names.cluster);
    let values = service.annotation(BEGUN);
    Ok((!values.is_empty() && !can_start).then(|| values.to_owned()))
}

pub(super) async fn begin(release: &Release, inherited_values: &str) -> Result<(), Error> {
    note(release, inherited_values.into()).await
}

pub(super) async fn finish(
    release: &Release,
    helm: &Helm<'_>,
    chart: &Rendered,
    progress: &Progress,
) -> Result<(), Error> {
    let service = release
        .service()
        .await?
        .ok_or("it is gone")
        .doing("read the vcluster's Service")?;
    keep_what_has_a_use(release, &service).await?;
    remove_what_has_none(release, progress).await?;

    eprintln!("Replacing vcluster's release.");
    helm.apply(&[TAKE_OWNERSHIP]).await?;

    // With no earlier manifest to compare, Helm only adds to the selector.
    let selector = chart.object("Service").at(paths::SELECTOR);
    let mut service = release.service().await?.unwrap_or(service);
    if service.at(paths::SELECTOR) != selector {
        service.set(paths::SELECTOR, selector.clone());
        let replaced = release.host.api(&SERVICES).replace(&service, "").await;
        replaced.doing("point the Service at the syncer")?;
    }
    release
        .patch(
            &SERVICES,
            service.name(),
            json!({"metadata": {"labels": {"app": null}}}),
        )
        .await?;
    note(release, Value::Null).await
}

async fn note(release: &Release, value: Value) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {BEGUN: value}}});
    release
        .patch(&SERVICES, &release.names.cluster, patch)
        .await
}

async fn keep_what_has_a_use(release: &Release, service: &Value) -> Result<(), Error> {
    // The StatefulSets may own the claims with vcluster's state.
    for claim in release.vclusters_claims().await? {
        release.disown(&CLAIMS, claim.name()).await?;
    }
    let labels = json!({"app": null, CHART_LABEL.0: CHART_LABEL.1});
    release
        .patch(
            &CLAIMS,
            &release.data_claim(),
            json!({"metadata": {"labels": labels}}),
        )
        .await?;

    // Running pods have this account, and a cloud's identity may hang on it.
    let account = format!("vc-workload-{}", release.names.cluster);
    if release.get(&SERVICE_ACCOUNTS, &account).await?.is_some() {
        let metadata = json!({
            "annotations": {"helm.sh/resource-policy": "keep"},
            "ownerReferences": OwnerService::of(service).owner_references(),
        });
        release
            .patch(&SERVICE_ACCOUNTS, &account, json!({"metadata": metadata}))
            .await?;
    }
    Ok(())
}

async fn remove_what_has_none(release: &Release, progress: &Progress) -> Result<(), Error> {
    // One at a time, so that the control plane goes before its etcd.
    for (resource, workload) in old::workloads(release).await? {
        progress
            .delete(&Deletion::of(&release.host.api(&resource), &workload))
            .await?;
    }

    // vcluster has a Service for each node.
    let mut of_nodes = Deletion::default();
    for service in release
        .list(&SERVICES, &release.labelled("vcluster.loft.sh/belongs-to"))
        .await?
    {
        of_nodes.add(&release.host.api(&SERVICES), &service);
    }
    progress.delete(&of_nodes).await?;
    release.forget_killed_helm(progress).await
}
