//! Writes one manifest to the host, whatever is there.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kubeveil_controller::Json;
use kubeveil_program::Deletion;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::client::Client;
use super::error::HostError;
use super::objects;

const CONTENTION_LIMIT: Duration = Duration::from_secs(20);
const CONTENTION_PAUSE: Duration = Duration::from_millis(50);
/// Deleting one of these would take tenants or keys with it.
const IRREPLACEABLE: [&str; 2] = ["CustomResourceDefinition", "Namespace"];

pub(super) struct Writer<'a> {
    client: &'a Client,
    /// How long an object may take to go. Without it, nothing is deleted or waited for.
    patience: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Method {
    Apply,
    Overwrite,
}

/// Creates an object, or replaces all of it but its metadata.
pub(crate) async fn overwrite(client: &Client, manifest: &Value) -> Result<()> {
    Writer::in_place(client).overwrite(manifest).await
}

impl<'a> Writer<'a> {
    /// For a running gateway, which only updates.
    pub(super) fn in_place(client: &'a Client) -> Self {
        Self {
            client,
            patience: None,
        }
    }

    /// For an upgrade, which replaces what it cannot update.
    pub(super) fn replacing(client: &'a Client, patience: Duration) -> Self {
        Self {
            client,
            patience: Some(patience),
        }
    }

    /// Sets the manifest's fields, and keeps those that others have added.
    pub(super) async fn apply(&self, manifest: &Value) -> Result<()> {
        self.write(manifest, Method::Apply).await
    }

    /// Replaces all but the metadata, because one added selector is enough to switch a policy off.
    pub(super) async fn overwrite(&self, manifest: &Value) -> Result<()> {
        self.write(manifest, Method::Overwrite).await
    }

    /// Reads an object. One that is being deleted would take our write with it, so it is waited
    /// out.
    pub(super) async fn read_settled(&self, manifest: &Value) -> Result<Option<Value>> {
        match (objects::live(self.client, manifest).await?, self.patience) {
            (Some(live), Some(patience)) if live.is_terminating() => {
                let mut deletion = Deletion::default();
                deletion.add_dependent(self.client.api_of(&live).untyped(), &live);
                finish(&deletion, &live, patience).await.map(|()| None)
            }
            (live, _) => Ok(live),
        }
    }

    async fn write(&self, manifest: &Value, method: Method) -> Result<()> {
        let mut contended_since = None;
        loop {
            let live = self.read_settled(manifest).await?;
            let outcome = self.send(manifest, live.as_ref(), method).await;
            if let Err(error) = &outcome
                && is_immutable(error)
                && let Some((live, patience)) = live.zip(self.patience)
            {
                self.delete_to_replace(&live, error, patience).await?;
                continue;
            }
            match outcome {
                Ok(stored) if !stored.is_terminating() || self.patience.is_none() => return Ok(()),
                Err(error) if !error.is_race() => return Err(error.into()),
                _ => {}
            }

            // Someone else has written or deleted the object meanwhile.
            if contended_since.get_or_insert_with(Instant::now).elapsed() > CONTENTION_LIMIT {
                outcome?;
                bail!("something keeps deleting the {}", objects::name(manifest));
            }
            sleep(CONTENTION_PAUSE).await;
        }
    }

    /// `error` is the host's refusal to update the object.
    async fn delete_to_replace(
        &self,
        live: &Value,
        error: &HostError,
        patience: Duration,
    ) -> Result<()> {
        if IRREPLACEABLE.contains(&live.text("kind")) {
            bail!("{error}; it is not replaced, because that would delete all that it holds");
        }
        tracing::info!(
            "replacing the {}, because an update is refused: {error}",
            objects::name(live)
        );
        let deletion = Deletion::of(self.client.api_of(live).untyped(), live);
        finish(&deletion, live, patience).await
    }

    async fn send(
        &self,
        manifest: &Value,
        live: Option<&Value>,
        method: Method,
    ) -> Result<Value, HostError> {
        let api = self.client.api_of(manifest).signed();
        match (method, live) {
            (Method::Apply, _) => api.apply(manifest).await,
            (Method::Overwrite, None) => api.create(manifest).await,
            (Method::Overwrite, Some(live)) => {
                let mut object = manifest.clone();
                object["metadata"] = live["metadata"].clone();
                api.replace(&object).await
            }
        }
    }
}

async fn finish(deletion: &Deletion, object: &Value, patience: Duration) -> Result<()> {
    let gone = deletion
        .run(patience, |remaining| {
            tracing::info!("waiting for {remaining}")
        })
        .await;
    gone.with_context(|| {
        format!(
            "the old {} must be gone before it is made again",
            objects::name(object)
        )
    })
}

/// The API server has no code for this, only its wording.
fn is_immutable(error: &HostError) -> bool {
    let says = |message: &str| {
        ["immutable", "cannot change roleRef"]
            .iter()
            .any(|words| message.contains(words))
    };
    error
        .status()
        .is_some_and(|status| status.code == 422 && says(&status.message))
}
