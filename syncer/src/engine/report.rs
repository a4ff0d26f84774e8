//! What becomes of a failure: a retry, a log line, and an Event for the tenant.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use kubeveil_controller::{Json, Key, Next, Resource};

use serde_json::{Value, json};

use super::{HookError, SyncError};
use crate::{
    context::Context,
    names::{digest, fit},
    resources::EVENTS,
};

/// How long a 404 or a 409 may pass for a lost race.
const PATIENCE: Duration = Duration::from_secs(10);

/// Reports the failures of one queue.
#[derive(Default)]
pub(crate) struct Reporter {
    /// Since when each object has got a 404 or a 409, with no success between.
    racing: Mutex<HashMap<Key, Instant>>,
}

impl Reporter {
    /// Decides when to look again. `subject` is the virtual object that a failure should show on.
    pub(crate) async fn finish(
        &self,
        context: &Context,
        resource: &Resource,
        key: &Key,
        subject: Option<&Value>,
        outcome: Result<Next, SyncError>,
    ) -> Next {
        let is_news = self.is_news(key, outcome.as_ref().err(), Instant::now());
        let fault = match outcome {
            Ok(next) => return next,
            Err(fault) => fault,
        };

        if !is_news {
            tracing::debug!("{} {key} will be tried again: {fault}", resource.kind);
            return Next::Backoff;
        }

        tracing::warn!("cannot sync {} {key}: {fault}", resource.kind);
        context
            .monitor
            .fail(format_args!("{} {key}: {fault}", resource.kind));
        if let Some(subject) = subject {
            let message = format!("Cannot sync with the host cluster: {fault}");
            warn(context, subject, "SyncError", &message).await;
        }
        Next::Backoff
    }

    fn is_news(&self, key: &Key, fault: Option<&SyncError>, now: Instant) -> bool {
        let mut racing = self.racing.lock().unwrap_or_else(PoisonError::into_inner);
        match fault {
            None => {
                racing.remove(key);
                false
            }
            Some(SyncError::StaleCache) => false,
            Some(SyncError::Call(error)) if matches!(error.code(), Some(404 | 409)) => {
                now.duration_since(*racing.entry(key.clone()).or_insert(now)) >= PATIENCE
            }
            Some(SyncError::Call(kubeveil_controller::Error::Intercepted(error))) => {
                !error.downcast_ref().is_some_and(HookError::is_waiting)
            }
            Some(_) => true,
        }
    }
}

/// Puts a warning Event on a virtual object. Its name follows from its text, so a repeat adds
/// nothing.
pub(crate) async fn warn(context: &Context, subject: &Value, reason: &str, message: &str) {
    let key = Key::of(subject);
    let uid = subject.uid();
    let name = fit(format!(
        "{}.{}",
        key.name,
        digest(&format!("{uid} {message}"))
    ));

    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let namespace = if key.namespace.is_empty() {
        "default"
    } else {
        &key.namespace
    };
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();

    let event = json!({
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {
            "apiVersion": subject["apiVersion"],
            "kind": subject["kind"],
            "namespace": key.namespace,
            "name": key.name,
            "uid": uid,
        },
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "kubeveil-syncer"},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });

    if let Err(error) = context.virtual_cluster.api(&EVENTS).create(&event).await {
        tracing::debug!("no new Event for {key}: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_race_is_reported_only_if_it_persists() {
        for code in [404, 409] {
            let status = serde_json::from_value(json!({"code": code})).unwrap();
            let fault = SyncError::Call(kubeveil_controller::Error::Refused(status));
            let reporter = Reporter::default();
            let start = Instant::now();
            let is_news =
                |name, fault, after| reporter.is_news(&Key::cluster(name), fault, start + after);
            assert!(!is_news("a", Some(&fault), Duration::ZERO));
            assert!(!is_news("a", Some(&fault), PATIENCE / 2));
            assert!(is_news("a", Some(&fault), PATIENCE));
            assert!(!is_news("b", Some(&fault), PATIENCE));
            assert!(!is_news("a", None, PATIENCE));
            assert!(!is_news("a", Some(&fault), PATIENCE * 2));
        }
    }
}
