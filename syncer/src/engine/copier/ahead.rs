//! Copies that are made at admission, ahead of their originals.

use std::time::Duration;

use kubeveil_controller::{Json, Key};
use serde_json::Value;

use super::Copier;
use crate::{
    engine::{SyncError, SyncedKind},
    resources::paths,
};

/// How long admission waits for an earlier copy to go. The API server gives it 30 seconds in all.
const LEFTOVER_LIMIT: Duration = Duration::from_secs(20);

impl<K: SyncedKind> Copier<K> {
    /// Makes or updates the copy of an object that the virtual API server has not stored yet.
    ///
    /// `None` if the object is about to be refused anyway, as a duplicate.
    pub(crate) async fn sync_ahead(
        &self,
        original: &Value,
        is_new: bool,
    ) -> Result<Option<Value>, SyncError> {
        let key = Key::of(original);
        if is_new && self.originals.api().get(&key).await?.is_some() {
            return Ok(None);
        }
        let host_key = self.context.names.host_key(&key);
        match self.copies.api().get(&host_key).await? {
            Some(other) if !self.is_copy_of(&key, &other) => {
                return Err(self.collision(&key, &other));
            }
            Some(copy) if !is_new => {
                return Ok(Some(self.update(original, &copy).await?.into_owned()));
            }
            Some(leftover) => self.remove_leftover(&leftover).await?,
            None => {}
        }
        let created = self.copies.api().create(&self.new_copy(original)?).await?;
        self.copies.catch_up(&created).await;
        Ok(Some(created))
    }

    /// Asks whether the host would take an update. Later admission may still refuse it, so nothing
    /// is written.
    pub(crate) async fn dry_run_update(&self, original: &Value) -> Result<(), SyncError> {
        let key = Key::of(original);
        let host_key = self.context.names.host_key(&key);
        let Some(copy) = self.copies.api().get(&host_key).await? else {
            return Ok(());
        };
        if !self.is_copy_of(&key, &copy) || !self.fits(original, &copy) {
            return Ok(());
        }

        // The copier may write the copy meanwhile, which is no reason to refuse the tenant.
        let mut updated = self.updated_copy(original, &copy)?;
        updated.remove(paths::RESOURCE_VERSION);
        self.copies.api().replace_dry(&updated).await?;
        Ok(())
    }

    /// Deletes an earlier object's copy, and waits for its finalizers, such as a load balancer's.
    async fn remove_leftover(&self, leftover: &Value) -> Result<(), SyncError> {
        let key = Key::of(leftover);
        let gone = async {
            self.delete_copy(leftover, "a new object takes its name")
                .await?;
            let is_same = |live: Value| live.at(paths::UID) == leftover.at(paths::UID);
            while self.copies.api().get(&key).await?.is_some_and(is_same) {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok::<_, SyncError>(())
        };

        tokio::time::timeout(LEFTOVER_LIMIT, gone)
            .await
            .map_err(|_| {
                let kind = &self.resource.kind;
                SyncError::Invalid(format!(
                    "the earlier {kind} {key} is still being deleted after {LEFTOVER_LIMIT:?}; try \
                 again"
                ))
            })?
    }
}
