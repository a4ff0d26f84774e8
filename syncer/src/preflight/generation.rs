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
    tasks,
};

/// On the Secret `NAME-certs`.
const GENERATION: &str = "kubeveil.dev/generation";
/// A burst of changes shares one write.
const PAUSE: Duration = Duration::from_secs(1);

/// The store's count and the host's.
struct Generations {
    store: u64,
    host: u64,
}

async fn read(store: &Store, secret: &Value) -> Result<Generations, Error> {
    let parse = |text: &str| if text.is_empty() { Ok(0) } else { text.parse() };

    let note = store.read(Note::Generation).await?.unwrap_or_default();
    let reading_note = format!("read {}", store.place(Note::Generation).display());
    let reading_secret = format!("read {GENERATION} of the host Secret {}", secret.name());
    Ok(Generations {
        store: parse(&note).doing(reading_note)?,
        host: parse(secret.annotation(GENERATION)).doing(reading_secret)?,
    })
}

/// Whether the host has seen a later state of the store than this one.
pub(super) async fn went_back(store: &Store, secret: &Value) -> Result<bool, Error> {
    let generations = read(store, secret).await?;
    Ok(generations.store < generations.host)
}

/// Outdates every copy of the store, and writes `secret`.
pub(crate) async fn advance(
    context: &Context,
    store: &Store,
    mut secret: Value,
) -> Result<(), Error> {
    let generations = read(store, &secret).await?;
    let next = generations
        .store
        .max(generations.host)
        .saturating_add(1)
        .to_string();
    store.write(Note::Generation, Some(&next)).await?;
    secret["metadata"]["annotations"][GENERATION] = next.into();
    let stored = context.host.api(&SECRETS).replace(&secret, "").await;
    stored
        .map(drop)
        .doing(format!("update the host Secret {}", secret.name()))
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
                let secret = KeysSecret::of(&context.host, &context.names).read().await?;
                advance(&context, &store, secret).await
            };
            tasks::retry("the record of the data's age", attempt, |_| ()).await;
            sleep(PAUSE).await;
        }
    }
}
