//! Deletes the objects of one collection, and watches them go.

use std::{collections::HashSet, pin::pin, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::json;

use super::{DeletionError, Target, remaining::Ledger};
use kubeveil_controller::{Error, with_causes};

const PARALLEL_DELETES: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A watch that has died in silence is given up soon after this.
const WATCH_SECONDS: u32 = 30;
const PAGE_SIZE: u32 = 100;

/// Objects of one resource in one namespace.
pub(super) struct Batch<'a> {
    first: &'a Target,
    targets: Vec<&'a Target>,
    ledger: &'a Ledger,
}

impl<'a> Batch<'a> {
    pub(super) fn new(targets: Vec<&'a Target>, ledger: &'a Ledger) -> Option<Self> {
        Some(Self {
            first: targets.first()?,
            targets,
            ledger,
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

        let mut has_listed = false;
        while !self.left().is_empty() {
            let Err(error) = self.watch(&mut has_listed).await else {
                continue;
            };
            match refusal(&error) {
                // The resource itself is gone, as after the deletion of its CRD.
                Some(status) if status.code == 404 => self.strike(self.left()),
                // Later on, these may come from an API server that is starting.
                Some(status) if matches!(status.code, 401 | 403) && !has_listed => {
                    let action = format!("wait for the {}", self.first.name());
                    let cause = Error::Refused(status.clone().into());
                    return Err(DeletionError::Refused { action, cause });
                }
                // In 1.30 an empty list of admission policies has no `items`, and kube cannot read
                // that.
                None if is_unreadable(&error) && self.strike_missing().await => {}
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
                Ok(None) => self.ledger.strike(uid),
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

    /// Lists, and then watches until all are gone. After any error it must list again, or it could
    /// miss the end.
    async fn watch(&self, has_listed: &mut bool) -> Result<(), watcher::Error> {
        let mut config = watcher::Config::default()
            .page_size(PAGE_SIZE)
            .timeout(WATCH_SECONDS);
        if self.targets.len() == 1 {
            config = config.fields(&name_selector(&self.first.key.name));
        }
        let mut events = pin!(watcher::watcher(self.api(), config));
        let mut left = self.left();
        let mut unlisted = HashSet::new();
        while !left.is_empty() {
            match events.try_next().await? {
                Some(Event::Init) => unlisted = left.clone(),
                Some(Event::InitApply(object) | Event::Apply(object)) => {
                    unlisted.remove(uid(&object));
                    if left.contains(uid(&object)) {
                        self.ledger.note(
                            uid(&object),
                            &serde_json::to_value(&object).unwrap_or_default(),
                        );
                    }
                }
                Some(Event::InitDone) => {
                    *has_listed = true;
                    self.ledger.set_trouble(None);
                    self.strike(std::mem::take(&mut unlisted));
                    left = self.left();
                }
                Some(Event::Delete(object)) => self.strike(left.take(uid(&object))),
                None => break,
            }
        }
        Ok(())
    }

    /// Asks for each object by itself. Returns whether all are gone.
    async fn strike_missing(&self) -> bool {
        for target in self
            .targets
            .iter()
            .filter(|target| self.ledger.has(&target.uid))
        {
            match target.api.get(&target.key).await {
                Ok(found)
                    if found
                        .as_ref()
                        .is_none_or(|found| found["metadata"]["uid"] != target.uid) =>
                {
                    self.ledger.strike(&target.uid);
                }
                _ => return false,
            }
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

    fn left(&self) -> HashSet<&'a str> {
        self.targets
            .iter()
            .map(|target| target.uid.as_str())
            .filter(|uid| self.ledger.has(uid))
            .collect()
    }

    fn strike(&self, uids: impl IntoIterator<Item = &'a str>) {
        uids.into_iter().for_each(|uid| self.ledger.strike(uid));
    }

    async fn pause(&self, trouble: String) {
        self.ledger.set_trouble(Some(trouble));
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
    format!(
        "metadata.name={}",
        name.replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=")
    )
}
