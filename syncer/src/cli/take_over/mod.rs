//! `take-over`: makes a stopped vcluster's state and host objects a syncer's.
//!
//! The host objects have the same names and markers in both, so they stay as they are. The state
//! becomes a snapshot, and `crate::arrival` does the rest at the first start.

mod convert;
mod copies;
mod fit;
mod keys;
mod old;
mod replace;
mod state;

use std::path::{Path, PathBuf};

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::Json;
use kubeveil_program::{guards::Allow, parse_config};
use serde_json::{Value, json};

use self::{convert::Converted, copies::Copies, old::Old};
use super::{
    chart::{self, Helm, Progress, Release, Rendered, Timeout, ValueFlags, VolumePod},
    snapshot::{
        ClusterFlags,
        format::Header,
        restore::{Consent, restore},
        staged,
    },
    target::ReleaseFlags,
};
use crate::{
    Error,
    config::Config,
    error::Doing,
    options::EtcdOptions,
    resources::{CLAIMS, PODS, SECRETS},
    store::{Note, Store, folder},
};

#[derive(clap::Args)]
pub(crate) struct TakeOver {
    #[command(flatten)]
    release: ReleaseFlags,
    /// Its state: a snapshot, a state.db, an etcd database, or a copy of its volume [default: its
    /// claim on the host]
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Run every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The minor version that wrote its state [default: that of its image]
    #[arg(long, env = "KUBEVEIL_KUBERNETES_VERSION", value_name = "X.Y")]
    kubernetes_version: Option<KubernetesVersion>,
    #[command(flatten)]
    values: ValueFlags,
    /// Put the state here, for a syncer that you run yourself, and install no chart
    #[arg(long, value_name = "DIR", requires = "from", conflicts_with_all = ["values", "set"])]
    data_dir: Option<PathBuf>,
    /// A folder with etcd [default: found or fetched]
    #[arg(long, env = "KUBEVEIL_CONTROL_PLANE_BIN", value_name = "DIR")]
    control_plane_bin: Option<PathBuf>,
    #[command(flatten)]
    etcd: EtcdOptions,
    #[command(flatten)]
    timeout: Timeout,
}

impl TakeOver {
    pub(crate) async fn run(self) -> Result<(), Error> {
        let host = self.release.host.connect().await?;
        let names = self
            .release
            .find(&host, format!("release={}", self.release.name))
            .await?;
        let action = format!("find the vcluster {}", self.release.name);
        let names = names
            .ok_or("there is none; give --namespace")
            .doing(&action)?;
        let release = Release {
            host,
            names,
            flags: self.release.host.clone(),
        };
        // Its address is in every running pod.
        let service = release
            .service()
            .await?
            .ok_or("its Service is gone")
            .doing(action)?;
        let progress = self.timeout.start();

        if let Some(data_dir) = &self.data_dir {
            return self.move_to_folder(&release, data_dir).await;
        }
        if self.etcd.access(&release.names).is_some() {
            return Err(Error::Usage("--etcd-servers needs --data-dir".into()));
        }
        if let Some(inherited) = replace::unfinished(&release, &service).await? {
            eprintln!("An earlier run has staged the state, and has only the last step left.");
            let (helm, chart) = self.chart(&release, &inherited).await?;
            if !self.dry_run {
                replace::finish(&release, &helm, &chart, &progress).await?;
            }
        } else if !chart::is_of_chart(&service) {
            self.move_to_chart(&release, &service, &progress).await?;
        }

        if !self.dry_run {
            release.await_ready(&progress).await?;
            eprintln!(
                "{} is a syncer's now. Do not go back with `helm rollback`. Start later upgrades from `helm get values`.",
                release.key()
            );
            for claim in release.vclusters_claims().await? {
                eprintln!(
                    "The claim {} has vcluster's old state, and can be deleted.",
                    claim.name()
                );
            }
        }
        Ok(())
    }

    async fn move_to_chart(
        &self,
        release: &Release,
        service: &Value,
        progress: &Progress,
    ) -> Result<(), Error> {
        let (old, version) = self.inspect(release).await?;
        let inherited =
            replace::inherited_values(version, old.is_on("policies.networkPolicy.enabled"));
        let (helm, chart) = self.chart(release, &inherited).await?;
        chart.data_claim()?;
        refuse(
            release,
            &fit::problems(release, &old, service, &chart).await?,
        )?;
        helm.apply(&[replace::TAKE_OWNERSHIP, "--dry-run=server"])
            .await?;
        chart
            .kubernetes_version()?
            .may_follow(version, Path::new("its state"))?;
        let config = chart.object("ConfigMap")["data"]["syncer.yaml"]
            .as_str()
            .unwrap_or_default();
        let config: Config = parse_config(config.as_bytes()).doing("use the value config")?;

        let copy = tempfile::tempdir().doing("make a temporary folder")?;
        if self.from.is_none() {
            let state = old.state_on_claim(release)?;
            VolumePod::new(release, &chart, progress)
                .read(&state.claim, state.writer, state.files, copy.path())
                .await?;
        }
        let source = self.from.as_deref().unwrap_or(copy.path());
        let (state, copies) = check(release, &old, version, source, &config.allow).await?;
        if self.stops_here() {
            return Ok(());
        }

        VolumePod::new(release, &chart, progress)
            .stage(&chart, &state.snapshot.file)
            .await?;
        prepare_host(release, &old, &copies).await?;
        replace::begin(release, &inherited).await?;
        replace::finish(release, &helm, &chart, progress).await
    }

    async fn move_to_folder(&self, release: &Release, data_dir: &Path) -> Result<(), Error> {
        let names = &release.names;
        let (old, version) = self.inspect(release).await?;
        let store = Store::new(data_dir, &self.etcd, names)?;
        store.check_owner(names).await?;
        let is_used = store.read(Note::Generation).await?.is_some();
        if is_used || !staged::foreign_folders(data_dir).is_empty() {
            return Err(Error::Usage(format!(
                "{} has a cluster's data; name a new folder",
                data_dir.display()
            )));
        }
        let source = self.from.as_deref().unwrap_or(data_dir);
        let (state, copies) = check(release, &old, version, source, &Allow::default()).await?;
        if self.stops_here() {
            return Ok(());
        }

        folder::make(data_dir)?;
        Store::Folder(data_dir.into()).record_owner(names).await?;
        prepare_host(release, &old, &copies).await?;
        let cluster = ClusterFlags::of(
            names,
            data_dir,
            self.control_plane_bin.as_deref(),
            &self.etcd,
        );
        restore(
            &state.snapshot,
            &cluster,
            Consent {
                yes: true,
                clone: false,
            },
        )
        .await?;
        eprintln!(
            "Until you start the syncer on {}, vcluster can be started again. Point the Service {} at the \
             syncer, and never uninstall vcluster's release: that Service would go, and all pods with it.",
            data_dir.display(),
            release.key(),
        );
        Ok(())
    }

    /// The checks that need no state.
    async fn inspect(&self, release: &Release) -> Result<(Old, KubernetesVersion), Error> {
        let old = Old::read(release).await?;
        refuse(release, &old.problems(release, self.from.is_none()).await?)?;
        let version = self.kubernetes_version.or_else(|| old.kubernetes_version());
        let advice = "the host does not show which Kubernetes it ran; give --kubernetes-version";
        Ok((old, version.ok_or_else(|| Error::Usage(advice.into()))?))
    }

    /// Without a file of values, those of vcluster's release are used.
    async fn chart<'a>(
        &self,
        release: &'a Release,
        inherited: &str,
    ) -> Result<(Helm<'a>, Rendered), Error> {
        let mut helm = Helm::new(release)?;
        helm.add_values(inherited)?;
        if self.values.values.is_empty()
            && let Some(stored) = helm.stored_values().await?
        {
            helm.add_values(stored)?;
        }
        helm.add_flags(&self.values)?;
        let chart = helm.render().await?;
        Ok((helm, chart))
    }

    fn stops_here(&self) -> bool {
        if self.dry_run {
            eprintln!("All checks pass. This is a dry run, so nothing was changed.");
        }
        self.dry_run
    }
}

/// Reads the state, holds it against the host, and says what was found.
async fn check(
    release: &Release,
    old: &Old,
    version: KubernetesVersion,
    source: &Path,
    allow: &Allow,
) -> Result<(Converted, Copies), Error> {
    let header = Header {
        name: release.names.cluster.clone(),
        namespace: release.names.host_namespace.clone(),
        kubernetes_version: version.to_string(),
        saved_at: format!("{:.0}", jiff::Timestamp::now()),
        keys: Some(json!(old.keys.pki.to_pems()).to_string()),
        revocations: None,
        from_vcluster: true,
    };
    let state = convert::convert(source, &header)
        .doing(format!("read the state in {}", source.display()))?;
    let copies = Copies::read(release).await?;
    refuse(release, &copies.problems(&state))?;

    eprintln!(
        "Its state has {} objects of Kubernetes {version}. On the host, {} pods and {} claims stay as they are.",
        state.count,
        copies.of(&PODS).len(),
        copies.of(&CLAIMS).len(),
    );
    for breach in copies.breaches(allow) {
        eprintln!("warning: {}", breach.replace(char::is_control, " "));
    }
    Ok((state, copies))
}

fn refuse(release: &Release, problems: &[String]) -> Result<(), Error> {
    if problems.is_empty() {
        return Ok(());
    }
    let list = format!("nothing was changed, because\n  {}", problems.join("\n  "));
    Err(Error::failed(format!("take over {}", release.key()), list))
}

/// The changes with which vcluster could still run.
async fn prepare_host(release: &Release, old: &Old, copies: &Copies) -> Result<(), Error> {
    release
        .patch(
            &SECRETS,
            &format!("{}-certs", release.names.cluster),
            old.keys.patch(),
        )
        .await?;
    // vcluster has its Service own the claims, so one deletion would take all the data.
    for claim in copies.of(&CLAIMS) {
        release.disown(&CLAIMS, claim.name()).await?;
    }
    if old.is_paused() {
        release.mark_paused().await?;
    }
    Ok(())
}
