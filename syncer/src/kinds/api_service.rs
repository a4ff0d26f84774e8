//! Keeps the virtual `default/kubernetes` at the address where pods really reach the virtual API.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Next, Queue};
use serde_json::json;

use super::{cover, is_api_service};
use crate::{
    context::Context,
    engine::{self, Fault, Reconcile, Task},
    resources::{ENDPOINTS, SERVICES},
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
    engine::task(
        workers,
        Arc::new(ApiService {
            reporter: engine::Reporter::default(),
            context: context.clone(),
            services,
            endpoints,
        }),
    )
}

struct ApiService {
    reporter: engine::Reporter,
    context: Arc<Context>,
    services: Arc<Cache>,
    endpoints: Arc<Cache>,
}

impl ApiService {
    async fn sync(&self, key: &Key) -> Result<Next, Fault> {
        let ip = &self.context.anchor.ip;
        let labels = json!({"component": "apiserver", "provider": "kubernetes"});
        let metadata = json!({"namespace": key.namespace, "name": key.name, "labels": labels});
        let ports = json!([{"name": "https", "port": 443, "protocol": "TCP"}]);

        let service = json!({"metadata": metadata, "spec": {"clusterIP": ip, "ports": ports}});
        let subsets = json!([{"addresses": [{"ip": ip}], "ports": ports}]);
        let endpoints = json!({"metadata": metadata, "subsets": subsets});
        for (cache, wanted, field) in [
            (&self.services, service, "spec.clusterIP"),
            (&self.endpoints, endpoints, "subsets"),
        ] {
            match cache.get(key) {
                Some(current) if current.at(field) == wanted.at(field) => continue,
                Some(current) => engine::delete(cache, &current, None).await?,
                None => {}
            }
            cover(&self.context, ip).await?;
            engine::create(cache, &wanted).await?;
        }
        Ok(Next::Settled)
    }
}

impl Reconcile for ApiService {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .settle(&self.context, &SERVICES, &key, None, outcome)
            .await
    }
}
