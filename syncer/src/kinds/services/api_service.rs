//! Keeps the virtual `default/kubernetes` at the address where pods really reach the virtual API.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Next, Queue};
use serde_json::{Value, json};

use super::{cover, is_api_service};
use crate::{
    context::Context,
    engine::{self, Reconcile, SyncError, Task},
    resources::{ENDPOINTS, SERVICES, paths},
};

pub(super) fn start(context: &Arc<Context>) -> Task {
    let (queue, workers) = Queue::new();
    let services = context.originals(&SERVICES);
    let endpoints = context.originals(&ENDPOINTS);
    queue.add(Key::new("default", "kubernetes"));

    for cache in [&services, &endpoints] {
        let queue = queue.clone();
        cache.on_change(move |change| {
            if is_api_service(change.key) {
                queue.add(change.key.clone());
            }
        });
    }

    let controller = ApiService {
        reporter: engine::Reporter::default(),
        context: context.clone(),
        services,
        endpoints,
    };
    engine::task(workers, Arc::new(controller))
}

struct ApiService {
    reporter: engine::Reporter,
    context: Arc<Context>,
    services: Arc<Cache>,
    endpoints: Arc<Cache>,
}

impl ApiService {
    async fn sync(&self, key: &Key) -> Result<Next, SyncError> {
        let ip = &self.context.owner.ip;
        let labels = json!({"component": "apiserver", "provider": "kubernetes"});
        let metadata = json!({"namespace": key.namespace, "name": key.name, "labels": labels});
        let ports = json!([{"name": "https", "port": 443, "protocol": "TCP"}]);

        let service = json!({"metadata": metadata, "spec": {"clusterIP": ip, "ports": ports}});
        self.ensure(&self.services, &service, paths::CLUSTER_IP)
            .await?;

        let subsets = json!([{"addresses": [{"ip": ip}], "ports": ports}]);
        let endpoints = json!({"metadata": metadata, "subsets": subsets});
        self.ensure(&self.endpoints, &endpoints, "subsets").await?;
        Ok(Next::Settled)
    }

    /// Makes the object anew if it differs in `field`. An update cannot change a cluster IP.
    async fn ensure(&self, cache: &Cache, wanted: &Value, field: &str) -> Result<(), SyncError> {
        match cache.get(&Key::of(wanted)) {
            Some(current) if current.at(field) == wanted.at(field) => return Ok(()),
            Some(current) => engine::delete(cache, &current, None).await?,
            None => {}
        }
        cover(&self.context, &self.context.owner.ip).await?;
        engine::create(cache, wanted).await?;
        Ok(())
    }
}

impl Reconcile for ApiService {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .finish(&self.context, &SERVICES, &key, None, outcome)
            .await
    }
}
