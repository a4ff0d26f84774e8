//! Where a tenant's current schema is found. Tenants that add nothing to it share one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;
use kubeveil_translate::Translator;
use tokio::sync::watch;

use crate::model::host_names::TenantNames;
use crate::model::schema::{Definition, Definitions, Schema};
use crate::model::tenant::TenantName;

/// What all tenants' schemas are made from.
#[derive(Debug)]
pub(super) struct Schemas {
    shared: ArcSwap<Schema>,
    /// Held while a new shared schema is made, so that of two changes at once neither is lost.
    updating: Mutex<()>,
    /// Only for the tenants that have CRDs.
    pub(super) definitions: watch::Sender<HashMap<TenantName, Arc<Definitions>>>,
}

/// A tenant's schema at one moment, and the translator that goes with it.
#[derive(Debug)]
pub(crate) struct Resources {
    pub(crate) schema: Arc<Schema>,
    pub(crate) translator: Translator,
    /// For each encoding of OpenAPI v2, the host's last ETag and that of what the tenant got.
    pub(crate) openapi_tags: Mutex<[Option<(String, String)>; 2]>,
    /// What it was made from.
    shared: Arc<Schema>,
    definitions: Option<Arc<Definitions>>,
}

impl Schemas {
    pub(super) fn new(shared: Schema) -> Self {
        Self {
            shared: ArcSwap::from_pointee(shared),
            updating: Mutex::new(()),
            definitions: watch::Sender::default(),
        }
    }

    pub(super) fn update_shared(&self, change: impl FnOnce(&Schema) -> Schema) {
        let _updating = self.updating.lock().unwrap_or_else(PoisonError::into_inner);
        self.shared.store(Arc::new(change(&self.shared.load())));
    }

    pub(super) fn set_definition(
        &self,
        tenant: &TenantName,
        host_name: &str,
        new: Option<Arc<Definition>>,
    ) {
        self.definitions.send_modify(|all| {
            let own = all
                .remove(tenant)
                .unwrap_or_default()
                .replacing(host_name, new);
            if !own.is_empty() {
                all.insert(tenant.clone(), Arc::new(own));
            }
        });
    }

    pub(super) fn is_current(&self, tenant: &TenantName, resources: &Resources) -> bool {
        let definitions = self.definitions.borrow().get(tenant).map(Arc::as_ptr);
        Arc::ptr_eq(&self.shared.load(), &resources.shared)
            && definitions == resources.definitions.as_ref().map(Arc::as_ptr)
    }

    pub(super) fn resources(
        &self,
        tenant: &TenantName,
        names: &Arc<TenantNames>,
        taken: &[String],
    ) -> Resources {
        let shared = self.shared.load_full();
        let definitions = self.definitions.borrow().get(tenant).cloned();
        let schema = shared
            .for_tenant(tenant, definitions.as_ref(), taken)
            .map_or_else(|| shared.clone(), Arc::new);
        let names = match schema.shared_groups() {
            none if none.is_empty() => names.clone(),
            groups => Arc::new(names.sharing(groups.clone())),
        };
        Resources {
            translator: Translator::new(schema.translation().clone(), names),
            schema,
            openapi_tags: Mutex::default(),
            shared,
            definitions,
        }
    }
}
