//! The IngressClasses and PriorityClasses of the host, tenants' own included.

use std::time::Duration;

use anyhow::Result;
use kubeveil_controller::{Json, Scope, Store};
use kubeveil_translate::ClassKind;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::host::resources::{INGRESS_CLASSES, PRIORITY_CLASSES};
use crate::host::{Cache, Client};
use crate::model::api_groups::group_prefix;
use crate::model::classes::KnownClasses;
use crate::model::tenant::TenantName;

/// The annotation of a default IngressClass, as it is stored for a tenant.
const IS_DEFAULT: &str = "ingressclass.kubernetes.io.inert.kubeveil.dev/is-default-class";
const CATCH_UP: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Classes {
    ingress: Store<Class>,
    priority: Store<Class>,
}

#[derive(Clone, Debug, PartialEq)]
struct Class {
    version: u64,
    /// When it was made, if it is its tenant's default.
    default_since: Option<String>,
}

impl Classes {
    /// Starts the watches in `tasks`, and returns once they have listed everything.
    pub(super) async fn start(client: &Client, tasks: &mut JoinSet<()>) -> Result<Self> {
        let [ingress, priority] = [INGRESS_CLASSES, PRIORITY_CLASSES].map(|resource| {
            let cache = Cache::new(client, &resource, Scope::default());
            tasks.spawn(cache.follow(|class| Some(Class::of(class)), |_| {}));
            cache
        });
        tokio::try_join!(ingress.synced(), priority.synced())?;
        Ok(Self {
            ingress: Store::clone(&ingress),
            priority: Store::clone(&priority),
        })
    }

    pub(crate) fn count(&self, kind: ClassKind, tenant: &TenantName) -> usize {
        self.of(kind).with_prefix(&group_prefix(tenant)).len()
    }

    pub(super) fn has_any(&self, tenant: &TenantName) -> bool {
        self.count(ClassKind::Ingress, tenant) + self.count(ClassKind::Priority, tenant) > 0
    }

    /// The tenant's name for its default IngressClass. Of several the newest counts, as in Kubernetes.
    pub(crate) fn default_for_ingresses(&self, tenant: &TenantName) -> Option<String> {
        let prefix = group_prefix(tenant);
        let own = self.ingress.with_prefix(&prefix).into_iter();
        let (_, name) = own
            .filter_map(|(name, class)| Some((class.default_since?, name)))
            .max()?;
        name.strip_prefix(&prefix).map(String::from)
    }

    /// Waits a while for the write of `version`, or with `None` for the deletion.
    pub(crate) async fn catch_up(&self, kind: ClassKind, host_name: &str, version: Option<u64>) {
        let is_shown = |seen: Option<&Class>| match version {
            Some(version) => seen.is_some_and(|seen| seen.version >= version),
            None => seen.is_none(),
        };
        if timeout(CATCH_UP, self.of(kind).until(host_name, is_shown))
            .await
            .is_err()
        {
            tracing::debug!("the watch has not shown the write of the class {host_name}");
        }
    }

    fn of(&self, kind: ClassKind) -> &Store<Class> {
        if kind == ClassKind::Ingress {
            &self.ingress
        } else {
            &self.priority
        }
    }
}

impl KnownClasses for Classes {
    fn exists(&self, kind: ClassKind, host_name: &str) -> bool {
        self.of(kind).get(host_name).is_some()
    }
}

impl Class {
    fn of(class: &Value) -> Self {
        let is_default = class.annotation(IS_DEFAULT) == "true";
        Self {
            version: class.version(),
            default_since: is_default.then(|| class.text("metadata.creationTimestamp").into()),
        }
    }
}
