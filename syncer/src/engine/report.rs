//! What becomes of a failure: a retry, a log line, and an Event for the tenant.

use kubeveil_controller::{Json, Key, Next, Resource};
use serde_json::{Value, json};

use crate::{context::Context, names::digest, resources::EVENTS};

/// Why an object is not in step yet.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// A cache is behind. That is routine, and nobody is told.
    #[error("a cache is behind")]
    Behind,
    /// The object cannot be synced as it is.
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Call(#[from] kubeveil_controller::Error),
}

impl Fault {
    fn is_routine(&self) -> bool {
        match self {
            Self::Behind => true,
            Self::Unfit(_) => false,
            Self::Call(error) => matches!(error.code(), Some(404 | 409)),
        }
    }
}

/// Decides when to look again. `subject` is the virtual object that a failure should show on.
pub(crate) async fn settle(
    context: &Context,
    resource: &Resource,
    key: &Key,
    subject: Option<&Value>,
    outcome: Result<Next, Fault>,
) -> Next {
    let fault = match outcome {
        Ok(next) => return next,
        Err(fault) => fault,
    };
    if fault.is_routine() {
        tracing::debug!("{} {key} will be tried again: {fault}", resource.kind);
        return Next::Backoff;
    }
    tracing::warn!("cannot sync {} {key}: {fault}", resource.kind);
    if let Some(subject) = subject {
        warn(context, subject, "SyncError", &format!("Cannot sync with the host cluster: {fault}")).await;
    }
    Next::Backoff
}

/// Puts a warning Event on a virtual object. Its name follows from its text, so a repeat adds nothing.
pub(crate) async fn warn(context: &Context, subject: &Value, reason: &str, message: &str) {
    let (key, uid) = (Key::of(subject), subject.text("metadata.uid"));
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let event = json!({
        "metadata": {
            "name": crate::names::fit(format!("{}.{}", key.name, digest(&format!("{uid} {message}")))),
            "namespace": if key.namespace.is_empty() { "default" } else { &key.namespace },
        },
        "involvedObject": {
            "apiVersion": subject["apiVersion"], "kind": subject["kind"],
            "namespace": key.namespace, "name": key.name, "uid": uid,
        },
        "type": "Warning", "reason": reason, "message": message,
        "source": {"component": "kubeveil-syncer"},
        "count": 1, "firstTimestamp": now, "lastTimestamp": now,
    });
    if let Err(error) = context.inner.api(&EVENTS).create(&event).await {
        tracing::debug!("no new Event for {key}: {error}");
    }
}
