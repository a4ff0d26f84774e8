//! A counter in the data folder and on the host, which shows when the folder has gone back in time.
//!
//! The folder's is raised first, so no crash leaves it behind the host's. etcd's own revision would not do: it rises
//! with each refused start, until one is let through.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use kubeveil_controller::Json;
use serde_json::Value;
use tokio::{task::spawn_blocking, time::sleep};

use super::folder;
use crate::{Error, context::Context, credentials::KeysSecret, error::Doing, resources::SECRETS};

/// On the Secret `NAME-certs`.
const GENERATION: &str = "kubeveil.dev/generation";
/// A burst of changes shares one write.
const PAUSE: Duration = Duration::from_secs(1);

/// Among etcd's files, so that it also goes back when only those are restored.
fn file(context: &Context) -> PathBuf {
    context.options.data_dir.join("etcd/kubeveil-generation")
}

/// The data folder's count and the host's.
fn counts(context: &Context, secret: &Value) -> Result<(u64, u64), Error> {
    let parse = |text: &str| if text.is_empty() { Ok(0) } else { text.parse() };
    let file = file(context);
    Ok((
        parse(&folder::read(&file)?.unwrap_or_default()).doing(format!("read {}", file.display()))?,
        parse(secret.annotation(GENERATION))
            .doing(format!("read {GENERATION} of the host Secret {}", secret.text("metadata.name")))?,
    ))
}

pub(super) fn went_back(context: &Context, secret: &Value) -> Result<bool, Error> {
    counts(context, secret).map(|(ours, hosts)| ours < hosts)
}

/// Outdates every copy of the data folder, and stores `secret`.
pub(super) async fn advance(context: &Context, mut secret: Value) -> Result<(), Error> {
    let (ours, hosts) = counts(context, &secret)?;
    let (file, next) = (file(context), ours.max(hosts).saturating_add(1));
    spawn_blocking(move || store(&file, next)).await.doing("write to the data folder")??;
    secret["metadata"]["annotations"][GENERATION] = next.to_string().into();
    let stored = context.host.api(&SECRETS).replace(&secret, "").await;
    stored.map(drop).doing(format!("update the host Secret {}", secret.text("metadata.name")))
}

fn store(file: &Path, count: u64) -> Result<(), Error> {
    kubeveil_certs::write_private(file, format!("{count}\n"))?;
    // A power cut must not undo the rename once the host has the new count.
    let folder = file.parent().unwrap_or(file);
    File::open(folder).and_then(|folder| folder.sync_all()).doing(format!("write {}", file.display()))
}

/// Advances whenever a claim or a volume changes on the host, which outdates snapshots of a running cluster too.
pub(crate) fn follow_storage(context: &Arc<Context>) -> impl Future<Output = ()> + use<> {
    let context = context.clone();
    async move {
        loop {
            context.storage_changed.notified().await;
            let attempt = || async {
                advance(&context, KeysSecret::of(&context.host, &context.names).read().await?).await
            };
            super::retry::until_done("the record of the data folder's age", attempt).await;
            sleep(PAUSE).await;
        }
    }
}
