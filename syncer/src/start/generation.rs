//! A counter beside the objects and on the host, which shows when the objects have gone back in
//! time.
//!
//! The store's is raised first, so no crash leaves it behind the host's. etcd's own revision would
//! not do: it rises with each refused start, until one is let through.

use std::{sync::Arc, time::Duration};

use kubeveil_controller::Json;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    Error,
    context::Context,
    credentials::KeysSecret,
    error::Doing,
    resources::SECRETS,
    store::{Note, Store},
};

/// On the Secret `NAME-certs`.
const GENERATION: &str = "kubeveil.dev/generation";
/// A burst of changes shares one write.
const PAUSE: Duration = Duration::from_secs(1);

/// The store's count and the host's.
async fn counts(store: &Store, secret: &Value) -> Result<(u64, u64), Error> {
    let parse = |text: &str| if text.is_empty() { Ok(0) } else { text.parse() };
    let ours = store.read(Note::Generation).await?.unwrap_or_default();
    Ok((
        parse(&ours).doing(format!("read {}", store.place(Note::Generation).display()))?,
        parse(secret.annotation(GENERATION)).doing(format!(
            "read {GENERATION} of the host Secret {}",
            secret.text("metadata.name")
        ))?,
    ))
}

pub(super) async fn went_back(store: &Store, secret: &Value) -> Result<bool, Error> {
    counts(store, secret)
        .await
        .map(|(ours, hosts)| ours < hosts)
}

/// Outdates every copy of the store, and writes `secret`.
pub(super) async fn advance(
    context: &Context,
    store: &Store,
    mut secret: Value,
) -> Result<(), Error> {
    let (ours, hosts) = counts(store, &secret).await?;
    let next = ours.max(hosts).saturating_add(1).to_string();
    store.write(Note::Generation, Some(&next)).await?;
    secret["metadata"]["annotations"][GENERATION] = next.into();
    let stored = context.host.api(&SECRETS).replace(&secret, "").await;
    stored.map(drop).doing(format!(
        "update the host Secret {}",
        secret.text("metadata.name")
    ))
}

/// Advances whenever a claim or a volume changes on the host, which outdates copies of a running
/// cluster too.
pub(crate) fn follow_storage(
    context: &Arc<Context>,
    store: &Store,
) -> impl Future<Output = ()> + use<> {
    let context = context.clone();
    let store = store.clone();
    async move {
        loop {
            context.storage_changed.notified().await;
            let attempt = || async {
                advance(
                    &context,
                    &store,
                    KeysSecret::of(&context.host, &context.names).read().await?,
                )
                .await
            };
            super::retry::until_done("the record of the data's age", attempt).await;
            sleep(PAUSE).await;
        }
    }
}
