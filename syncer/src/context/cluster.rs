//! The way to one API server, the host's or the virtual one, and the caches that are open on it.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::{HeaderValue, header::USER_AGENT};
use k8s_openapi::apimachinery::pkg::version::Info;
use kubeveil_controller::{Api, Cache, Caches, Interceptor, Resource, Scope};
use kubeveil_program::Monitor;
use serde_json::Value;
use tokio::time::timeout;

use crate::{Error, Names, error::Doing};

const VERSION_LIMIT: Duration = Duration::from_secs(10);
const LIST_LIMIT: Duration = Duration::from_secs(300);
const OPTIONAL_LIST_LIMIT: Duration = Duration::from_secs(10);

/// One API server. Modules that read the same objects share one watch of them.
pub(crate) struct Cluster {
    client: kube::Client,
    caches: Arc<Caches>,
    hooks: Option<Arc<dyn Interceptor>>,
    opened: Mutex<HashMap<(Resource, Scope), OpenCache>>,
}

#[derive(Clone)]
struct OpenCache {
    cache: Arc<Cache>,
    /// Whether the module fails if the first list does.
    is_required: bool,
}

impl Cluster {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            caches: Arc::default(),
            hooks: None,
            opened: Mutex::default(),
        }
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// For the syncer's own checks and records, which pass no hook.
    pub(crate) fn api(&self, resource: &Resource) -> Api {
        Api::new(self.client(), resource.clone())
    }

    /// Lists the host objects that carry our label, past the caches and the hooks.
    pub(crate) async fn list_copies(
        &self,
        names: &Names,
        resource: &Resource,
    ) -> Result<Vec<Value>, kubeveil_controller::Error> {
        let scope =
            Scope::namespace(&names.host_namespace).with_labels(names.copies_selector(resource));
        self.api(resource).list_in(&scope).await
    }

    /// Opens a cache, which must come before the context's caches are filled. In a module, the
    /// calls of the cache's `api` pass the hooks.
    pub(crate) fn cache(&self, resource: &Resource, scope: Scope) -> Arc<Cache> {
        self.open(resource, scope, true)
    }

    /// As [`cache`](Self::cache), but the cache stays empty while the server refuses the list.
    pub(super) fn optional_cache(&self, resource: &Resource, scope: Scope) -> Arc<Cache> {
        self.open(resource, scope, false)
    }

    /// The same server and watches, with no cache open yet.
    pub(super) fn with_hooks(&self, hooks: Arc<dyn Interceptor>) -> Self {
        Self {
            caches: self.caches.clone(),
            hooks: Some(hooks),
            ..Self::new(self.client())
        }
    }

    /// What the server says of its version and platform.
    pub(super) async fn version(&self) -> Result<Info, Error> {
        let what = "the version of an API server";
        match timeout(VERSION_LIMIT, self.client.apiserver_version()).await {
            Ok(answer) => answer.doing(format!("read {what}")),
            Err(_) => Err(Error::Timeout {
                what: what.into(),
                limit: VERSION_LIMIT,
            }),
        }
    }

    /// Waits for the first list of each open cache. `whose` names this cluster in errors.
    pub(super) async fn fill_caches(&self, whose: &str, monitor: &Monitor) -> Result<(), Error> {
        let opened: Vec<_> = self.opened().values().cloned().collect();
        for OpenCache { cache, is_required } in opened {
            if is_required {
                let what = format!("{whose} {}", cache.api().resource().plural);
                let Ok(listed) = timeout(LIST_LIMIT, cache.listed()).await else {
                    return Err(Error::Timeout {
                        what: format!("a list of {what}"),
                        limit: LIST_LIMIT,
                    });
                };
                listed.doing(format!("list {what}"))?;
            } else {
                let _ = timeout(OPTIONAL_LIST_LIMIT, cache.listed()).await;
            }

            let monitor = monitor.clone();
            cache.attach(move |problem| monitor.fail(problem)).await;
        }
        Ok(())
    }

    pub(super) fn close_caches(&self) {
        let opened = std::mem::take(&mut *self.opened());
        for open in opened.values() {
            open.cache.close();
        }
    }

    fn open(&self, resource: &Resource, scope: Scope, is_required: bool) -> Arc<Cache> {
        let mut opened = self.opened();
        let key = (resource.clone(), scope.clone());
        let open = opened.entry(key).or_insert_with(|| {
            let mut api = self.api(resource);
            if let Some(hooks) = &self.hooks {
                api = api.with_interceptor(hooks.clone());
            }
            OpenCache {
                cache: self.caches.open(api, scope),
                is_required,
            }
        });
        open.is_required |= is_required;
        open.cache.clone()
    }

    fn opened(&self) -> MutexGuard<'_, HashMap<(Resource, Scope), OpenCache>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Connects by the given kubeconfig; or else by `KUBECONFIG`, the home kubeconfig, or the pod's
/// service account. The configuration that comes with it is for the proxy and the plugins.
pub(crate) async fn connect(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<(Cluster, kube::Config), Error> {
    let mut config = kubeveil_program::host_config(file, context).await?;
    config.connect_timeout = Some(Duration::from_secs(10));
    // Each queue retries by itself, from a fresh look at the object.
    config.default_retry = false;

    // The API server names the manager of our fields after the user agent. Only our own client
    // sets it, because the proxy passes on that of its callers.
    let agent = HeaderValue::from_static(concat!("kubeveil-syncer/", env!("CARGO_PKG_VERSION")));
    let mut own = config.clone();
    own.headers.push((USER_AGENT, agent));
    let client = kubeveil_controller::reloading_client(own).doing("use the kubeconfig")?;
    Ok((Cluster::new(client), config))
}
