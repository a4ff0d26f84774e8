//! `delete`: removes a virtual cluster's release, and all that it has on the host.
//!
//! The Service goes last, so a run that was cut off can find the cluster again.

use kubeveil_controller::{Json, Key, Resource};
use kubeveil_program::{Deletion, confirm_deletion};
use serde_json::{Value, json};

use crate::{
    Error, arrival,
    cli::{
        chart::{self, Helm, Progress, Release, Timeout},
        cleanup::Search,
        contexts,
        target::ReleaseFlags,
    },
    error::Doing,
    resources::{
        CLAIMS, NAMESPACES, NETWORK_POLICIES, SECRETS, SERVICE_ACCOUNTS, SERVICES, STATEFUL_SETS,
    },
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY_KINDS: [Resource; 2] = [
    Resource::cluster(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
    ),
    Resource::cluster(
        ADMISSION,
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    ),
];

#[derive(clap::Args)]
pub(crate) struct Delete {
    #[command(flatten)]
    release: ReleaseFlags,
    /// Keep the tenant's claims and the control plane's, with which `create` brings it all back
    #[arg(long)]
    keep_volumes: bool,
    /// Delete its host namespace too, with all else that is in it
    #[arg(long, conflicts_with = "keep_volumes")]
    delete_namespace: bool,
    /// Do not ask before deleting
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    timeout: Timeout,
}

impl Delete {
    pub(super) async fn run(self) -> Result<(), Error> {
        let release = Release::find(&self.release).await?;
        let action = format!("delete {}", release.key());
        let service = release.service().await?;
        if service
            .as_ref()
            .is_some_and(|service| !chart::is_of_chart(service))
        {
            return Err(Error::failed(
                action,
                "the chart has not installed it; see `cleanup` and `take-over`",
            ));
        }
        let data = release.get(&CLAIMS, &release.data_claim()).await?;
        // With no Service, only its labels show that the claim is not vcluster's.
        let data = data.filter(|claim| service.is_some() || chart::is_of_chart(claim));
        // Helm makes this before the Service, and may have been killed in between.
        let account = release
            .get(&SERVICE_ACCOUNTS, &release.names.cluster)
            .await?;
        if service.is_none()
            && data.is_none()
            && !account.is_some_and(|account| chart::is_of_chart(&account))
        {
            eprintln!("The host has no virtual cluster {}.", release.key());
            return forget_context(&release);
        }

        let helm = Helm::new(&release)?;
        let search = Search::new(&release.host, &release.names, !self.keep_volumes).await?;
        let mut own_claims = release.vclusters_claims().await?;
        own_claims.retain(|claim| claim.name() != release.data_claim());
        own_claims.extend(data.clone());
        confirm_deletion(self.losses(&release, &search, &own_claims).await?, self.yes)
            .await
            .doing(action)?;

        let progress = self.timeout.start();
        stop(&release, &progress).await?;
        if self.keep_volumes {
            keep_claims(&release, data.as_ref()).await?;
        }
        search.remove_copies(progress.left()).await?;
        if helm.stored_values().await?.is_some() {
            helm.uninstall().await?;
        }
        own_claims.retain(|_| !self.keep_volumes);
        progress
            .delete(&what_helm_keeps(&release, &own_claims).await?)
            .await?;
        if self.keep_volumes && data.is_none() {
            // The objects are in an external etcd, and no volume has a copy of the keys.
            release
                .disown(&SECRETS, &format!("{}-certs", release.names.cluster))
                .await?;
            release.mark_paused().await?;
        } else {
            progress.delete(&search.own().await?).await?;
        }
        self.remove_last(&release, service, &progress).await?;
        eprintln!("The virtual cluster {} is gone.", release.key());
        forget_context(&release)
    }

    async fn losses(
        &self,
        release: &Release,
        search: &Search<'_>,
        own_claims: &[Value],
    ) -> Result<Vec<String>, Error> {
        let mut losses = search.copies(false).await?.names();
        let plane = format!("the control plane of {}", release.key());
        losses.push(if self.keep_volumes {
            format!("{plane}, but not its data")
        } else if own_claims.is_empty() {
            format!("{plane} and its keys, but not what it has in an external etcd")
        } else {
            let claims = Vec::from_iter(own_claims.iter().map(Json::name)).join(", ");
            format!("{plane}, with all its objects and keys, on {claims}")
        });
        if self.delete_namespace {
            losses.push(format!(
                "the namespace {}, with all that is in it",
                release.names.host_namespace
            ));
        }
        Ok(losses)
    }

    async fn remove_last(
        &self,
        release: &Release,
        service: Option<Value>,
        progress: &Progress,
    ) -> Result<(), Error> {
        if self.delete_namespace {
            let api = release.host.api(&NAMESPACES);
            let found = api.get(&Key::cluster(&release.names.host_namespace)).await;
            if let Some(namespace) = found.doing("read the host namespace")? {
                progress.delete(&Deletion::of(&api, &namespace)).await?;
            }
        } else if let Some(service) = service {
            progress
                .delete(&Deletion::of(&release.host.api(&SERVICES), &service))
                .await?;
        }
        Ok(())
    }
}

/// A syncer that still ran would make its copies anew.
async fn stop(release: &Release, progress: &Progress) -> Result<(), Error> {
    let name = &release.names.cluster;
    if release
        .get(&STATEFUL_SETS, name)
        .await?
        .is_some_and(|set| chart::is_of_chart(&set))
    {
        release
            .patch(&STATEFUL_SETS, name, json!({"spec": {"replicas": 0}}))
            .await?;
    }
    release.await_stop(progress).await
}

/// With `keepOnUninstall=false`, the claims would go with their owners.
async fn keep_claims(release: &Release, data: Option<&Value>) -> Result<(), Error> {
    let tenants = release
        .host
        .list_copies(&release.names, &CLAIMS)
        .await
        .doing("list the host's claims")?;
    for claim in tenants.iter().chain(data) {
        release.disown(&CLAIMS, claim.name()).await?;
    }
    Ok(())
}

/// What outlives `helm uninstall`, or was installed by other means than Helm's own.
async fn what_helm_keeps(release: &Release, claims: &[Value]) -> Result<Deletion, Error> {
    let Release { host, names, .. } = release;
    let mut kept = Deletion::default();
    for resource in [STATEFUL_SETS, NETWORK_POLICIES] {
        for object in release.list(&resource, &release.scope()).await? {
            kept.add(&host.api(&resource), &object);
        }
    }
    for claim in claims {
        kept.add(&host.api(&CLAIMS), claim);
    }
    if let Some(mark) = release
        .get(&SECRETS, &arrival::pause_mark(names).name)
        .await?
    {
        kept.add(&host.api(&SECRETS), &mark);
    }

    let policy = Key::cluster(format!(
        "kubeveil-syncer.{}.{}.volumes",
        names.host_namespace, names.cluster
    ));
    for api in POLICY_KINDS.iter().map(|resource| host.api(resource)) {
        match api.get(&policy).await {
            Ok(Some(object)) => kept.add(&api, &object),
            // Whoever cannot read such policies has installed the chart without one.
            Err(error) if error.code() == Some(403) => {}
            found => drop(found.doing(format!("read the host's policy {policy}"))?),
        }
    }
    Ok(kept)
}

fn forget_context(release: &Release) -> Result<(), Error> {
    let name = contexts::name(&release.names, &release.flags.context().unwrap_or_default());
    contexts::remove(release.flags.kubeconfig.as_deref(), &name)
}
