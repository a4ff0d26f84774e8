//! `pause` and `resume`. Either can be run again after it was cut off.

use kubeveil_controller::Json;
use kubeveil_program::Deletion;
use serde_json::json;

use crate::{
    Error, arrival,
    cli::{
        chart::{Progress, REPLICAS, Release, Timeout},
        target::ReleaseFlags,
    },
    error::Doing,
    resources::{PODS, SECRETS, STATEFUL_SETS},
};

/// On the StatefulSet: how many replicas it had.
const PAUSED_REPLICAS: &str = "kubeveil.dev/paused-replicas";

#[derive(clap::Args)]
pub(crate) struct Switch {
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    timeout: Timeout,
}

impl Switch {
    pub(super) async fn pause(self) -> Result<(), Error> {
        let release = Release::find(&self.release).await?;
        let set = release.stateful_set().await?;
        if *set.at(REPLICAS) != 0 {
            let note = json!({PAUSED_REPLICAS: set.at(REPLICAS).to_string()});
            let patch = json!({"metadata": {"annotations": note}, "spec": {"replicas": 0}});
            release.patch(&STATEFUL_SETS, set.name(), patch).await?;
        }

        let progress = self.timeout.start();
        // A syncer that still ran would delete the virtual pods with their copies.
        release.await_stop(&progress).await?;
        release.mark_paused().await?;
        remove_pods(&release, &progress).await?;
        eprintln!(
            "The virtual cluster {} is paused, and has no pods.",
            release.key()
        );
        Ok(())
    }

    pub(super) async fn resume(self) -> Result<(), Error> {
        let release = Release::find(&self.release).await?;
        let set = release.stateful_set().await?;
        let progress = self.timeout.start();
        if *set.at(REPLICAS) == 0 {
            // A copy that is still on its way out would take its virtual pod with it.
            if release
                .get(&SECRETS, &arrival::pause_mark(&release.names).name)
                .await?
                .is_some()
            {
                remove_pods(&release, &progress).await?;
            }
            let replicas: u32 = set.annotation(PAUSED_REPLICAS).parse().unwrap_or(1);
            let patch = json!({"metadata": {"annotations": {PAUSED_REPLICAS: null}}, "spec": {"replicas": replicas}});
            release.patch(&STATEFUL_SETS, set.name(), patch).await?;
        }
        release.await_ready(&progress).await?;
        eprintln!("The virtual cluster {} is ready.", release.key());
        Ok(())
    }
}

async fn remove_pods(release: &Release, progress: &Progress) -> Result<(), Error> {
    let Release { host, names, .. } = release;
    let api = host.api(&PODS);
    let mut pods = Deletion::default();
    for pod in host
        .list_copies(names, &PODS)
        .await
        .doing("list the host's pods")?
    {
        if names.origin(&PODS, &pod).is_some() {
            pods.add(&api, &pod);
        }
    }
    progress.delete(&pods).await
}
