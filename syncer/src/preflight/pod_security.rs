//! Raises the Pod Security level of the target namespace. Helm cannot label a release's own
//! namespace.

use std::time::Duration;

use kubeveil_controller::{Json, Key};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::privileges::refuse_privileged;
use crate::{Error, Names, context::Cluster, error::Doing, resources::NAMESPACES};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
/// The host's admission reads the label from a cache.
const CACHE_LIMIT: Duration = Duration::from_secs(30);

/// Never lowers a level, and leaves `privileged` alone: someone has chosen that for what else runs
/// there.
pub(crate) async fn raise(host: &Cluster, names: &Names, level: &str) -> Result<(), Error> {
    let api = host.api(&NAMESPACES);
    let name = &names.host_namespace;
    let action = format!("give the host namespace {name} the Pod Security level {level}");
    let namespace = api
        .get(&Key::cluster(name))
        .await
        .doing(&action)?
        .ok_or("it does not exist")
        .doing(&action)?;
    if !matches!(
        (namespace.label(ENFORCE), level),
        ("", _) | ("baseline", "restricted")
    ) {
        return Ok(());
    }

    let metadata = json!({"name": name, "labels": {ENFORCE: level}});
    api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await
        .doing(action)?;
    tracing::info!("labelled the host namespace {name} with {ENFORCE}={level}");

    let deadline = Instant::now() + CACHE_LIMIT;
    while matches!(
        refuse_privileged(host, names).await,
        Err(Error::PrivilegedHost { .. })
    ) && Instant::now() < deadline
    {
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
