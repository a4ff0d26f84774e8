//! `create`: installs the chart, and ends connected.

use std::path::{Path, PathBuf};

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::Json;
use serde_json::json;

use super::connect::Route;
use crate::{
    Error, Names,
    cli::{
        chart::{self, Helm, Release, Timeout, ValueFlags, VolumePod},
        snapshot::Checked,
        target::ReleaseFlags,
    },
    error::Doing,
    resources::{CLAIMS, NAMESPACES, STATEFUL_SETS},
};

#[derive(clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    values: ValueFlags,
    /// Upgrade the virtual cluster if it exists
    #[arg(long)]
    upgrade: bool,
    /// Start with the objects of a snapshot. One of another cluster gives a clone
    #[arg(long, value_name = "FILE", conflicts_with = "upgrade")]
    from_snapshot: Option<PathBuf>,
    /// Whether to make it the current context
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    connect: bool,
    #[command(flatten)]
    route: Route,
    #[command(flatten)]
    timeout: Timeout,
}

impl Create {
    pub(super) async fn run(self) -> Result<(), Error> {
        let release = self.release().await?;
        let is_new = self.check_name(&release).await?;
        let has_kept_data = is_new && has_kept_data(&release).await?;
        let mut helm = Helm::new(&release)?;
        let present = present_version(&release).await?;
        if let Some(version) = present {
            helm.add_values(json!({"kubernetesVersion": version.to_string()}).to_string())?;
        }
        let snapshot = self
            .from_snapshot
            .as_deref()
            .map(|file| read_snapshot(file, &mut helm))
            .transpose()?;
        helm.add_flags(&self.values)?;
        let chart = helm.render().await?;
        if let Some(version) = present {
            chart
                .kubernetes_version()?
                .may_follow(version, Path::new(&release.data_claim()))?;
        }

        let progress = self.timeout.start();
        let namespace = json!({"metadata": {"name": release.names.host_namespace}});
        chart::ensure(&release.host.api(&NAMESPACES), &namespace).await?;
        if let Some(snapshot) = &snapshot {
            prepare_for(&release, snapshot).await?;
            VolumePod::new(&release, &chart, &progress)
                .stage(&chart, &snapshot.file)
                .await?;
        } else if has_kept_data {
            eprintln!(
                "Starting with the data that was kept in the claim {}.",
                release.data_claim()
            );
            release.mark_paused().await?;
        }

        eprintln!("Installing {}.", release.key());
        release.forget_killed_helm(&progress).await?;
        helm.apply(&[]).await?;
        release.await_ready(&progress).await?;
        eprintln!("The virtual cluster {} is ready.", release.key());
        if self.connect {
            self.route.make_current(&release, &progress).await?;
        }
        Ok(())
    }

    async fn release(&self) -> Result<Release, Error> {
        let flags = &self.release;
        let host = flags.host.connect().await?;
        let found = match self.upgrade || flags.namespace.is_some() {
            true => flags.find(&host, chart::chart_selector()).await?,
            false => None,
        };
        let names =
            found.unwrap_or_else(|| Names::new(&flags.name, format!("vcluster-{}", flags.name)));
        Ok(Release {
            host,
            names,
            flags: flags.host.clone(),
        })
    }

    /// Refuses a name that is taken. Says whether the host has no Service of it yet.
    async fn check_name(&self, release: &Release) -> Result<bool, Error> {
        let name = &release.names.cluster;
        let Some(service) = release.service().await? else {
            return Ok(true);
        };
        let problem = if service.label("app") == "vcluster" {
            "it is a vcluster; `kubeveil-syncer take-over` makes it a syncer's"
        } else if !chart::is_of_chart(&service) {
            "the host has another Service of that name"
        } else if !self.upgrade && release.get(&STATEFUL_SETS, name).await?.is_some() {
            "it exists; `connect` waits for it, and `create --upgrade` changes it"
        } else {
            return Ok(false);
        };
        Err(Error::failed(format!("create {}", release.key()), problem))
    }
}

/// A checked copy of a snapshot, whose version of Kubernetes becomes the default.
fn read_snapshot(file: &Path, helm: &mut Helm<'_>) -> Result<Checked, Error> {
    let copy =
        Checked::copy_of(file, &std::env::temp_dir()).doing(format!("read {}", file.display()))?;
    helm.add_values(json!({"kubernetesVersion": copy.header.kubernetes_version}).to_string())?;
    Ok(copy)
}

/// Refuses a snapshot with which the syncer would not start.
async fn prepare_for(release: &Release, snapshot: &Checked) -> Result<(), Error> {
    let header = &snapshot.header;
    if header.name != release.names.cluster || header.namespace != release.names.host_namespace {
        eprintln!(
            "This is a clone of {}/{}. Its claims get empty volumes, and its Ingresses have the same hosts.",
            header.namespace, header.name
        );
        return Ok(());
    }
    for claim in snapshot.bound_claims().doing("read the snapshot's copy")? {
        if release
            .get(&CLAIMS, &release.names.host_key(&claim).name)
            .await?
            .is_none()
        {
            let problem = format!(
                "the host lacks its bound claim {claim}; run `kubeveil-syncer snapshot rebind`, or give another name for empty volumes"
            );
            return Err(Error::failed("use the snapshot", problem));
        }
    }
    release.mark_paused().await
}

async fn has_kept_data(release: &Release) -> Result<bool, Error> {
    match release.get(&CLAIMS, &release.data_claim()).await? {
        Some(claim) if !chart::is_of_chart(&claim) => Err(Error::failed(
            format!("create {}", release.key()),
            format!(
                "the claim {} is not this chart's, and may have a vcluster's data",
                claim.name()
            ),
        )),
        found => Ok(found.is_some()),
    }
}

/// An upgrade changes this only if its values say so.
async fn present_version(release: &Release) -> Result<Option<KubernetesVersion>, Error> {
    let set = release.get(&STATEFUL_SETS, &release.names.cluster).await?;
    Ok(set.and_then(|set| chart::version_of(&set).parse().ok()))
}
