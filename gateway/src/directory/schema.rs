//! Where a tenant's current schema is found. Tenants that add nothing to it share one.

use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;

use crate::model::schema::Schema;

#[derive(Debug)]
pub(super) struct SchemaSlot {
    current: ArcSwap<Schema>,
    /// Held while a new schema is made, so that of two changes at once neither is lost.
    updating: Mutex<()>,
}

impl SchemaSlot {
    pub(super) fn new(schema: Schema) -> Self {
        Self {
            current: ArcSwap::from_pointee(schema),
            updating: Mutex::new(()),
        }
    }

    pub(super) fn current(&self) -> Arc<Schema> {
        self.current.load_full()
    }

    pub(super) fn holds(&self, schema: &Arc<Schema>) -> bool {
        Arc::ptr_eq(&self.current.load(), schema)
    }

    pub(super) fn update(&self, change: impl FnOnce(&Schema) -> Schema) {
        let _updating = self.updating.lock().unwrap_or_else(PoisonError::into_inner);
        self.current.store(Arc::new(change(&self.current())));
    }
}
