//! Deletes the objects of one collection, and watches them go.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kubeveil_controller::{Error, Json, with_causes};
use serde_json::json;

use super::remaining::Tracker;
use super::{DeletionError, Target};

const PARALLEL_DELETES: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A watch that has died in silence is given up soon after this.
const WATCH_SECONDS: u32 = 30;
const PAGE_SIZE: u32 = 100;

/// Objects of one resource in one namespace.
pub(super) struct Batch<'a> {
    /// Stands for all targets in what they share: the API and the namespace.
    first: &'a Target,
    targets: Vec<&'a Target>,
    tracker: &'a Tracker,
}

impl<'a> Batch<'a> {
    pub(super) fn new(targets: Vec<&'a Target>, tracker: &'a Tracker) -> Option<Self> {
        Some(Self {
            first: targets.first()?,
            targets,
            tracker,
        })
    }

    pub(super) async fn remove(&self) -> Result<(), DeletionError> {
        let deletes: Vec<_> = self
            .targets
            .iter()
            .map(|target| self.delete(target))
            .collect();
        stream::iter(deletes)
            .buffer_unordered(PARALLEL_DELETES)
            .try_collect::<()>()
            .await?;
        self.wait_until_gone().await
    }

    async fn wait_until_gone(&self) -> Result<(), DeletionError> {
        let mut has_listed = false;
        while !self.remaining().is_empty() {
            let Err(error) = self.watch(&mut has_listed).await else {
                continue;
            };
            match refusal(&error) {
                // The resource itself is gone, as after the deletion of its CRD.
                Some(status) if status.code == 404 => self.mark_gone(self.remaining()),
                // After a list has succeeded, these codes may come from an API server that is
                // restarting, and are worth another try.
                Some(status) if matches!(status.code, 401 | 403) && !has_listed => {
                    let action = format!("wait for the {}", self.first.name());
                    let cause = Error::Refused(status.clone().into());
                    return Err(DeletionError::Refused { action, cause });
                }
                // In 1.30 an empty list of admission policies has no `items`, and kube cannot read
                // that.
                None if is_unreadable(&error) && self.are_gone_by_get().await => {}
                _ => self.pause(with_causes(&error)).await,
            }
        }
        Ok(())
    }

    async fn delete(&self, target: &Target) -> Result<(), DeletionError> {
        if !target.is_ours_to_delete {
            return Ok(());
        }

        let Target { key, uid, .. } = target;
        let object =
            json!({"metadata": {"namespace": key.namespace, "name": key.name, "uid": uid}});
        loop {
            match target.api.delete(&object, None).await {
                Ok(None) => self.tracker.mark_gone(uid),
                Ok(Some(_)) => {}
                Err(cause) => match cause.code() {
                    // The name has passed to another object, as the list will show.
                    Some(409) => {}
                    None | Some(429 | 500..) => {
                        self.pause(cause.to_string()).await;
                        continue;
                    }
                    Some(_) => {
                        let action = format!("delete the {}", target.name());
                        return Err(DeletionError::Refused { action, cause });
                    }
                },
            }
            return Ok(());
        }
    }

    /// Lists, and then watches until all targets are gone. After any error the caller must start
    /// over with a list, since a resumed watch could miss a deletion.
    async fn watch(&self, has_listed: &mut bool) -> Result<(), watcher::Error> {
        let mut config = watcher::Config::default()
            .page_size(PAGE_SIZE)
            .timeout(WATCH_SECONDS);
        if self.targets.len() == 1 {
            config = config.fields(&name_selector(&self.first.key.name));
        }
        let mut events = pin!(watcher::watcher(self.api(), config));

        let mut remaining = self.remaining();
        // The UIDs that a list has not named yet. Those that it never names are gone.
        let mut unlisted = HashSet::new();
        while !remaining.is_empty() {
            match events.try_next().await? {
                Some(Event::Init) => unlisted = remaining.clone(),
                Some(Event::InitApply(object) | Event::Apply(object)) => {
                    let uid = uid(&object);
                    unlisted.remove(uid);
                    if remaining.contains(uid) {
                        let object = serde_json::to_value(&object).unwrap_or_default();
                        self.tracker.update(uid, &object);
                    }
                }
                Some(Event::InitDone) => {
                    *has_listed = true;
                    self.tracker.set_last_error(None);
                    self.mark_gone(std::mem::take(&mut unlisted));
                    remaining = self.remaining();
                }
                Some(Event::Delete(object)) => self.mark_gone(remaining.take(uid(&object))),
                None => break,
            }
        }
        Ok(())
    }

    /// Asks for each object by itself. Returns whether all are gone.
    async fn are_gone_by_get(&self) -> bool {
        for target in &self.targets {
            if !self.tracker.is_remaining(&target.uid) {
                continue;
            }
            let Ok(found) = target.api.get(&target.key).await else {
                return false;
            };
            if found.is_some_and(|found| found.uid() == target.uid) {
                return false;
            }
            self.tracker.mark_gone(&target.uid);
        }
        true
    }

    fn api(&self) -> kube::Api<DynamicObject> {
        let client = self.first.api.client().clone();
        let resource = self.first.api.resource();
        let (group, version) = resource.group_version();
        let kind = GroupVersionKind::gvk(group, version, &resource.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &resource.plural);
        match &*self.first.key.namespace {
            "" => kube::Api::all_with(client, &resource),
            namespace => kube::Api::namespaced_with(client, namespace, &resource),
        }
    }

    /// The UIDs of the targets that are not known to be gone.
    fn remaining(&self) -> HashSet<&'a str> {
        self.targets
            .iter()
            .map(|target| target.uid.as_str())
            .filter(|uid| self.tracker.is_remaining(uid))
            .collect()
    }

    fn mark_gone(&self, uids: impl IntoIterator<Item = &'a str>) {
        for uid in uids {
            self.tracker.mark_gone(uid);
        }
    }

    async fn pause(&self, error: String) {
        self.tracker.set_last_error(Some(error));
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn uid(object: &DynamicObject) -> &str {
    object.metadata.uid.as_deref().unwrap_or_default()
}

fn refusal(error: &watcher::Error) -> Option<&kube::core::Status> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => Some(status),
        _ => None,
    }
}

fn is_unreadable(error: &watcher::Error) -> bool {
    matches!(
        error,
        watcher::Error::InitialListFailed(kube::Error::SerdeError(_))
    )
}

/// The names of RBAC objects may hold a selector's own punctuation.
fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}
