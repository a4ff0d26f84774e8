//! `kubeveil-syncer dev`: a local host cluster, with a virtual cluster on it.

use std::path::Path;

use clap::Parser;
use kubeveil_control_plane::{ControlPlane, Finder, Port};
use serde_json::json;

use super::serve;
use crate::{Error, Options, Syncer, context::connect, error::Doing, resources::NAMESPACES};

pub(super) async fn run(data_dir: &Path) -> Result<(), Error> {
    let binaries = Finder::new().find().await?;
    let host = ControlPlane::builder(binaries, data_dir.join("host"))
        .start()
        .await?;
    make_namespace(&host).await?;

    // The ports stay reserved until this function ends.
    let api = Port::reserve()?;
    let ops = Port::reserve()?;
    let mut options = Options::parse_from([
        "dev",
        "--name=vc1",
        "--target-namespace=team-a",
        "--data-dir=.",
        "--service-cidr=10.96.0.0/16",
        &format!("--listen=127.0.0.1:{}", api.number()),
        &format!("--ops-listen=127.0.0.1:{}", ops.number()),
    ]);
    options.data_dir = data_dir.join("virtual");
    options.kubeconfig = Some(host.kubeconfig().into());
    options.context = None;

    let announce = |syncer: &Syncer| {
        tracing::info!(
            "to see the host's side: kubectl --kubeconfig {} -n team-a get pods",
            quoted(host.kubeconfig())
        );
        println!("export KUBECONFIG={}", quoted(syncer.kubeconfig()));
    };

    tokio::select! {
        stopped = serve(options, announce) => stopped,
        failure = host.failure() => Err(failure.into()),
    }
}

async fn make_namespace(host: &ControlPlane) -> Result<(), Error> {
    let (cluster, _) = connect(Some(host.kubeconfig()), None).await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "team-a", "labels": labels},
    });
    let applied = cluster.api(&NAMESPACES).apply(&namespace).await;
    applied.map(drop).doing("make the host namespace")
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
