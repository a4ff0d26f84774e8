//! What every kind needs: the names, the settings, and the caches of both clusters.

mod cluster;
mod owner;
mod settings;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::version::Info;
use kubeveil_controller::{Cache, Interceptor, Resource, Scope};
use kubeveil_program::{
    Monitor,
    guards::{Allow, Guards},
};
use tokio::sync::Notify;

use self::settings::KindState;
pub(crate) use self::{
    cluster::{Cluster, connect},
    owner::OwnerService,
    settings::ModuleSettings,
};
use crate::{
    Error, Names, Options,
    names::markers,
    resources::{PODS, SECRETS},
};

/// The syncer has one, and so has each run of a module.
pub(crate) struct Context {
    pub(crate) names: Names,
    pub(crate) options: Arc<Options>,
    pub(crate) owner: OwnerService,
    pub(crate) virtual_cluster: Cluster,
    pub(crate) host: Cluster,
    /// The host's version when the syncer started.
    pub(crate) host_version: Arc<Info>,
    /// Where failures show on `/modules`.
    pub(crate) monitor: Monitor,
    /// Notified whenever a claim or a volume changes on the host.
    pub(crate) storage_changed: Arc<Notify>,
    settings: ModuleSettings,
}

/// What a module's calls to each cluster pass through.
pub(crate) struct Interceptors {
    pub(crate) virtual_cluster: Arc<dyn Interceptor>,
    pub(crate) host: Arc<dyn Interceptor>,
}

impl Context {
    pub(crate) async fn new(
        names: Names,
        options: Options,
        owner: OwnerService,
        virtual_cluster: Cluster,
        host: Cluster,
    ) -> Result<Self, Error> {
        let host_version = Arc::new(host.version().await?);
        Ok(Self {
            names,
            options: Arc::new(options),
            owner,
            virtual_cluster,
            host,
            host_version,
            monitor: Monitor::default(),
            storage_changed: Arc::default(),
            settings: ModuleSettings::default(),
        })
    }

    /// The context of one run of a module. It has no cache open yet.
    pub(crate) fn for_module(
        &self,
        settings: ModuleSettings,
        monitor: Monitor,
        hooks: Interceptors,
    ) -> CloseOnDrop {
        CloseOnDrop(Arc::new(Self {
            names: self.names.clone(),
            options: self.options.clone(),
            owner: self.owner.clone(),
            virtual_cluster: self.virtual_cluster.with_hooks(hooks.virtual_cluster),
            host: self.host.with_hooks(hooks.host),
            host_version: self.host_version.clone(),
            monitor,
            storage_changed: self.storage_changed.clone(),
            settings,
        }))
    }

    /// Whether the kind of `resource` is on. The module must list it in `depends_on`.
    pub(crate) fn syncs(&self, resource: &Resource) -> bool {
        self.settings.state_of(resource) == KindState::On
    }

    /// Whether the host may have copies of a kind: it is on, or it is off and they were kept.
    pub(crate) fn has_copies_of(&self, resource: &Resource) -> bool {
        self.settings.state_of(resource) != KindState::Off
    }

    pub(crate) fn allow(&self) -> &Allow {
        &self.settings.allow
    }

    pub(crate) fn guards<'a>(&'a self, allow: &'a Allow) -> Guards<'a> {
        let offer = (markers::MANAGED_BY, self.names.signature());
        Guards {
            allow,
            is_privileged: self.options.allow_privileged_host,
            offer,
        }
    }

    /// The virtual cluster's objects.
    pub(crate) fn originals(&self, resource: &Resource) -> Arc<Cache> {
        let scope = Scope {
            fields: without_helm_releases(resource),
            ..Scope::default()
        };
        self.virtual_cluster.cache(resource, scope)
    }

    /// The host's objects that carry our label.
    pub(crate) fn copies(&self, resource: &Resource) -> Arc<Cache> {
        self.host.cache(resource, self.copies_scope(resource))
    }

    /// As [`copies`](Self::copies), for a module that can do without them. It stays empty while the
    /// host refuses.
    pub(crate) fn optional_copies(&self, resource: &Resource) -> Arc<Cache> {
        self.host
            .optional_cache(resource, self.copies_scope(resource))
    }

    /// The copies of the other virtual clusters in the host namespace, which are usually none.
    pub(crate) fn neighbours_copies(&self, resource: &Resource) -> Arc<Cache> {
        let scope = self
            .host_scope(resource)
            .with_labels(self.names.neighbours_selector(resource));
        self.host.optional_cache(resource, scope)
    }

    /// The host's pods, if it may have any. Pods that were only kept cannot hold a module up.
    pub(crate) fn host_pods(&self) -> Option<Arc<Cache>> {
        match self.settings.state_of(&PODS) {
            KindState::On => Some(self.copies(&PODS)),
            KindState::Kept => Some(self.optional_copies(&PODS)),
            KindState::Off => None,
        }
    }

    fn copies_scope(&self, resource: &Resource) -> Scope {
        self.host_scope(resource)
            .with_labels(self.names.copies_selector(resource))
    }

    /// All that the syncer may see of a resource on the host.
    pub(crate) fn host_scope(&self, resource: &Resource) -> Scope {
        Scope {
            namespace: resource
                .namespaced
                .then(|| self.names.host_namespace.clone()),
            ..Scope::default()
        }
    }

    /// Waits for the caches that were asked for, and puts their links and listeners in force.
    ///
    /// No reconciler runs before this is done: to one, an empty cache would read as "everything was
    /// deleted".
    pub(crate) async fn fill_caches(&self) -> Result<(), Error> {
        self.host.fill_caches("the host's", &self.monitor).await?;
        self.virtual_cluster
            .fill_caches("the virtual cluster's", &self.monitor)
            .await
    }
}

/// Closes a context's caches when it is dropped. The caches' listeners hold the context, so
/// without this it would never be freed.
pub(crate) struct CloseOnDrop(pub(crate) Arc<Context>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.host.close_caches();
        self.0.virtual_cluster.close_caches();
    }
}

/// Helm's release records are large, many, and never mounted.
pub(crate) fn without_helm_releases(resource: &Resource) -> Option<String> {
    (*resource == SECRETS).then(|| "type!=helm.sh/release.v1".to_owned())
}
