//! What a copy consists of. All that is written to the host passes here.

use std::borrow::Cow;

use kubeveil_controller::{Json, Key};
use serde_json::Value;

use super::Copier;
use crate::{
    engine::{SyncError, SyncedKind, metadata, write},
    resources::paths,
};

impl<K: SyncedKind> Copier<K> {
    /// Returns the copy as the host has it afterwards.
    pub(super) async fn update<'a>(
        &self,
        original: &Value,
        copy: &'a Value,
    ) -> Result<Cow<'a, Value>, SyncError> {
        if self.is_current(original, copy)? {
            return Ok(Cow::Borrowed(copy));
        }
        let updated = self.updated_copy(original, copy)?;
        let writes = self.kind.writes(copy, &updated);
        write(&self.copies, updated, writes).await.map(Cow::Owned)
    }

    /// Whether a copy is plainly up to date, which only its metadata is cloned to find out.
    fn is_current(&self, original: &Value, copy: &Value) -> Result<bool, SyncError> {
        if self.kind.needs_merge(original, copy) {
            return Ok(false);
        }
        self.check_guards(original, Some(copy))?;
        let mut updated = Value::from_iter([("metadata", copy["metadata"].clone())]);
        self.set_metadata(original, &mut updated)?;
        Ok(updated["metadata"] == copy["metadata"])
    }

    pub(super) fn updated_copy(&self, original: &Value, copy: &Value) -> Result<Value, SyncError> {
        self.check_guards(original, Some(copy))?;
        let mut updated = copy.clone();
        self.kind.merge(original, &mut updated)?;
        self.set_metadata(original, &mut updated)?;
        Ok(updated)
    }

    pub(super) fn new_copy(&self, original: &Value) -> Result<Value, SyncError> {
        self.check_guards(original, None)?;
        let mut copy = self.kind.translate(original)?;
        let key = self.context.names.host_key(&Key::of(original));
        copy.set("apiVersion", &*self.resource.api_version);
        copy.set("kind", &*self.resource.kind);
        copy.set(paths::NAME, key.name);
        if self.resource.namespaced {
            copy.set(paths::NAMESPACE, key.namespace);
            let owner = &self.context.owner;
            let owners = if self.kind.holds_data() {
                owner.owners_of_claims().into()
            } else {
                owner.owner_references()
            };
            copy.set(paths::OWNER_REFERENCES, owners);
        }
        self.set_metadata(original, &mut copy)?;
        Ok(copy)
    }

    fn set_metadata(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let mut wanted = metadata::inherited(&self.context.names, original);
        self.kind.decorate(original, &mut wanted)?;
        metadata::merge(copy, &wanted);
        metadata::mark(&self.context.names, &self.resource, original, copy);
        Ok(())
    }
}
