//! Ends watches that would resume from a version that the cluster has not reached.
//!
//! A restore into another etcd lowers the versions, and clients that live through it keep theirs.
//! The API server would accept such a watch, and send nothing until it had caught up.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use http::StatusCode;
use kubeveil_controller::{Api, Json, Key};
use kubeveil_proxy::{Body, Response};
use kubeveil_translate::{ApiRequest, Verb};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Error, error::Doing, resources::API_SERVICES};

const CHECK_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct StaleWatches {
    client: kube::Client,
    /// The highest resource version that the cluster is known to have reached.
    reached: AtomicU64,
}

impl StaleWatches {
    pub(crate) fn new(virtual_server: kube::Config) -> Result<Self, Error> {
        let client = kubeveil_controller::reloading_client(virtual_server)
            .doing("reach the virtual API server")?;
        Ok(Self {
            client,
            reached: AtomicU64::new(0),
        })
    }

    /// The answer to such a watch: the event with code 410, on which every client lists anew.
    pub(crate) async fn refusal(&self, request: &ApiRequest) -> Option<Response> {
        let resource = request.resource().filter(|_| request.verb == Verb::Watch)?;
        let asked: u64 = request.query.get("resourceVersion")?.parse().ok()?;
        if asked <= self.reached.load(Ordering::Relaxed) {
            return None;
        }

        let check = async {
            let current = self.current().await.filter(|current| *current < asked)?;
            // An aggregated API counts for itself.
            let name = Key::cluster(format!("{}.{}", resource.version, resource.group));
            let service = Api::new(self.client.clone(), API_SERVICES)
                .get(&name)
                .await
                .ok()??;
            (!service.has("spec.service")).then_some(current)
        };

        // An API server that cannot answer this will say so to the watch too.
        let current = timeout(CHECK_LIMIT, check).await.ok()??;
        let message =
            format!("resource version {asked} is from before a restore; the newest is {current}");
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {},
            "status": "Failure", "reason": "Expired", "code": 410, "message": message,
        });

        Some(Body::json_response(
            StatusCode::OK,
            &json!({"type": "ERROR", "object": status}),
        ))
    }

    /// A list with no version is as new as etcd.
    async fn current(&self) -> Option<u64> {
        let request = http::Request::get("/api/v1/namespaces?limit=1")
            .body(Vec::new())
            .ok()?;
        let list: Value = self.client.request(request).await.ok()?;
        let current = list.resource_version().parse().ok()?;
        self.reached.fetch_max(current, Ordering::Relaxed);
        Some(current)
    }
}
