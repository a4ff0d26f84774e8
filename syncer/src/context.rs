//! What every kind needs: the names, the settings, and the caches of both sides.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::version::Info;
use kubeveil_controller::{Api, Cache, Caches, Interceptor, Resource, Scope};
use kubeveil_program::{
    Monitor,
    guards::{Allow, Guards},
};
use tokio::{sync::Notify, time::timeout};

use crate::{
    Error, Names, Options,
    anchor::Anchor,
    error::Doing,
    names::markers,
    resources::{PODS, SECRETS},
    switches::{Switch, View},
};

const LIST_LIMIT: Duration = Duration::from_secs(300);
const OPTIONAL_LIST_LIMIT: Duration = Duration::from_secs(10);

/// The syncer has one, and so has each run of a module.
pub(crate) struct Context {
    pub(crate) names: Names,
    pub(crate) options: Arc<Options>,
    pub(crate) anchor: Anchor,
    pub(crate) inner: Side,
    pub(crate) host: Side,
    /// As it was at the start.
    pub(crate) host_version: Arc<Info>,
    pub(crate) monitor: Monitor,
    /// Told whenever a claim or a volume changes on the host.
    pub(crate) storage_changed: Arc<Notify>,
    view: View,
}

impl Context {
    pub(crate) async fn new(
        names: Names,
        options: Options,
        anchor: Anchor,
        inner: Side,
        host: Side,
    ) -> Result<Self, Error> {
        let options = Arc::new(options);
        let host_version = Arc::new(host.version().await?);
        let (monitor, storage_changed, view) = Default::default();
        Ok(Self {
            names,
            options,
            anchor,
            inner,
            host,
            host_version,
            monitor,
            storage_changed,
            view,
        })
    }

    /// A context with no caches yet. `hooks` are for the virtual side and the host.
    pub(crate) fn for_module(
        &self,
        view: View,
        monitor: Monitor,
        hooks: [Arc<dyn Interceptor>; 2],
    ) -> Self {
        let [inner, host] = hooks;
        Self {
            names: self.names.clone(),
            options: self.options.clone(),
            anchor: self.anchor.clone(),
            inner: self.inner.hooked(inner),
            host: self.host.hooked(host),
            host_version: self.host_version.clone(),
            monitor,
            storage_changed: self.storage_changed.clone(),
            view,
        }
    }

    pub(crate) fn syncs(&self, switch: Switch) -> bool {
        self.view.is_on(switch)
    }

    /// Whether the host may have copies of a kind: it is on, or it is off and they were kept.
    pub(crate) fn holds(&self, switch: Switch) -> bool {
        self.view.is_held(switch)
    }

    pub(crate) fn allow(&self) -> &Allow {
        &self.view.allow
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
        self.inner.cache(
            resource,
            Scope {
                fields: without_releases(resource),
                ..Scope::default()
            },
        )
    }

    /// The host's objects that carry our label.
    pub(crate) fn copies(&self, resource: &Resource) -> Arc<Cache> {
        self.host.cache(resource, self.copies_scope(resource))
    }

    /// As [`copies`](Self::copies), for a module that can do without them. It stays empty while the
    /// host refuses.
    pub(crate) fn optional_copies(&self, resource: &Resource) -> Arc<Cache> {
        self.host.open(resource, self.copies_scope(resource), false)
    }

    /// The copies of the other virtual clusters in the host namespace, which are usually none.
    pub(crate) fn neighbours_copies(&self, resource: &Resource) -> Arc<Cache> {
        let labels = Some(self.names.neighbours_selector(resource));
        self.host.open(
            resource,
            Scope {
                labels,
                ..self.host_scope(resource)
            },
            false,
        )
    }

    /// The host's pods, for the modules that provide for them.
    pub(crate) fn host_pods(&self) -> Option<Arc<Cache>> {
        let is_needed = self.syncs(Switch::Pods);
        self.holds(Switch::Pods)
            .then(|| self.host.open(&PODS, self.copies_scope(&PODS), is_needed))
    }

    fn copies_scope(&self, resource: &Resource) -> Scope {
        Scope {
            labels: Some(self.names.copies_selector(resource)),
            ..self.host_scope(resource)
        }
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
        for (whose, side) in [
            ("the host's", &self.host),
            ("the virtual cluster's", &self.inner),
        ] {
            let opened: Vec<_> = side.opened().values().cloned().collect();
            for Opened { cache, is_needed } in opened {
                let what = format!("{whose} {}", cache.api().resource().plural);
                let limit = if is_needed {
                    LIST_LIMIT
                } else {
                    OPTIONAL_LIST_LIMIT
                };
                let listed = timeout(limit, cache.listed()).await;
                if is_needed {
                    let listed = listed.map_err(|_| Error::Timeout {
                        what: format!("a list of {what}"),
                        limit,
                    })?;
                    listed.doing(format!("list {what}"))?;
                }
                let monitor = self.monitor.clone();
                cache.attach(move |problem| monitor.fail(problem)).await;
            }
        }
        Ok(())
    }
}

/// Closes a context's caches when it is dropped. Their listeners refer to the context, which would
/// never be.
pub(crate) struct Watches(pub(crate) Arc<Context>);

impl Drop for Watches {
    fn drop(&mut self) {
        for side in [&self.0.host, &self.0.inner] {
            let opened = std::mem::take(&mut *side.opened());
            opened.values().for_each(|opened| opened.cache.close());
        }
    }
}

/// Helm's release records are large, many, and never mounted.
pub(crate) fn without_releases(resource: &Resource) -> Option<String> {
    (*resource == SECRETS).then(|| "type!=helm.sh/release.v1".to_owned())
}

/// One API server. Modules that read the same objects share one watch of them.
pub(crate) struct Side {
    client: kube::Client,
    caches: Arc<Caches>,
    hooks: Option<Arc<dyn Interceptor>>,
    opened: Mutex<HashMap<(Resource, Scope), Opened>>,
}

#[derive(Clone)]
struct Opened {
    cache: Arc<Cache>,
    is_needed: bool,
}

impl Side {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            caches: Arc::default(),
            hooks: None,
            opened: Mutex::default(),
        }
    }

    fn hooked(&self, hooks: Arc<dyn Interceptor>) -> Self {
        Self {
            caches: self.caches.clone(),
            hooks: Some(hooks),
            ..Self::new(self.client.clone())
        }
    }

    /// What the server says of its version and platform.
    async fn version(&self) -> Result<Info, Error> {
        let what = "the version of an API server";
        let asked = timeout(OPTIONAL_LIST_LIMIT, self.client.apiserver_version()).await;
        asked
            .map_err(|_| Error::Timeout {
                what: what.into(),
                limit: OPTIONAL_LIST_LIMIT,
            })?
            .doing(format!("read {what}"))
    }

    /// For the syncer's own checks and records, which pass no hook.
    pub(crate) fn api(&self, resource: &Resource) -> Api {
        Api::new(self.client.clone(), resource.clone())
    }

    /// Ask before [`Context::fill_caches`]. In a module, the calls of this cache's `api` pass the
    /// hooks.
    pub(crate) fn cache(&self, resource: &Resource, scope: Scope) -> Arc<Cache> {
        self.open(resource, scope, true)
    }

    fn open(&self, resource: &Resource, scope: Scope, is_needed: bool) -> Arc<Cache> {
        let mut opened = self.opened();
        let opened = opened
            .entry((resource.clone(), scope.clone()))
            .or_insert_with(|| {
                let api = self
                    .hooks
                    .iter()
                    .cloned()
                    .fold(self.api(resource), Api::with_interceptor);
                Opened {
                    cache: self.caches.open(api, scope),
                    is_needed,
                }
            });
        opened.is_needed |= is_needed;
        opened.cache.clone()
    }

    fn opened(&self) -> MutexGuard<'_, HashMap<(Resource, Scope), Opened>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
