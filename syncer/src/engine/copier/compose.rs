//! What a copy consists of. All that is written to the host passes here.

use kubeveil_controller::{Json, Key};
use serde_json::Value;

use super::Copier;
use crate::{
    engine::{Fault, Kind, metadata, write},
    resources::CLAIMS,
};

impl<K: Kind> Copier<K> {
    pub(super) async fn update(&self, original: &Value, copy: &Value) -> Result<Value, Fault> {
        let updated = self.updated_copy(original, copy)?;
        let writes = self.kind.writes(copy, &updated);
        write(&self.copies, updated, writes).await
    }

    pub(super) fn updated_copy(&self, original: &Value, copy: &Value) -> Result<Value, Fault> {
        self.judge(original, Some(copy))?;
        let mut updated = copy.clone();
        self.kind.merge(original, &mut updated)?;
        self.dress(original, &mut updated)?;
        Ok(updated)
    }

    pub(super) fn new_copy(&self, original: &Value) -> Result<Value, Fault> {
        self.judge(original, None)?;
        let mut copy = self.kind.translate(original)?;
        let key = self.context.names.host_key(&Key::of(original));
        copy.set("apiVersion", &*self.resource.api_version);
        copy.set("kind", &*self.resource.kind);
        copy.set("metadata.name", key.name);
        if self.resource.namespaced {
            copy.set("metadata.namespace", key.namespace);
            let anchor = &self.context.anchor;
            let owners = if self.resource == CLAIMS {
                anchor.owners_of_claims().into()
            } else {
                anchor.owner_references()
            };
            copy.set("metadata.ownerReferences", owners);
        }
        self.dress(original, &mut copy)?;
        Ok(copy)
    }

    fn dress(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let mut wanted = metadata::inherited(&self.context.names, original);
        self.kind.decorate(original, &mut wanted)?;
        metadata::merge(copy, &wanted);
        metadata::mark(&self.context.names, &self.resource, original, copy);
        Ok(())
    }
}
