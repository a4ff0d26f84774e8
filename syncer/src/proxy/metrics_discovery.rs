//! Lists `metrics.k8s.io` in discovery while the host serves it. kubectl asks for metrics only
//! then.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use http::{Method, StatusCode, header};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Identity, Response, Route, Status, Upstream};
use serde_json::{Value, json};

use super::metrics::{GROUP, VERSION};

const REMEMBER_FOR: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct MetricsDiscovery {
    host: Upstream,
    /// Whether the host serves the group, and when it was asked.
    served: Mutex<Option<(bool, Instant)>>,
}

impl MetricsDiscovery {
    pub(super) fn new(host: Upstream) -> Self {
        Self {
            host,
            served: Mutex::default(),
        }
    }

    /// Answers `/apis`.
    pub(super) async fn answer(
        &self,
        route: Route<'_>,
        mut call: Call,
    ) -> Result<Response, Status> {
        if call.method() != Method::GET || !self.is_served().await {
            return route.forward(&call).await;
        }

        // The API server's ETag does not cover what we add.
        call.headers.remove(header::IF_NONE_MATCH);
        let response = Status::check(route.forward(&call).await?).await?;
        let (mut head, body) = response.into_parts();
        let original = body.bytes().await?;
        let Ok(mut groups) = serde_json::from_slice::<Value>(&original) else {
            return Ok(Response::from_parts(head, original.into()));
        };

        if groups["kind"] == "APIGroupList" {
            add_to_group_list(&mut groups);
        } else {
            add_to_aggregated(&mut groups);
        }
        head.headers.remove(header::ETAG);
        head.headers.remove(header::CONTENT_LENGTH);
        let body = Body::json_response(StatusCode::OK, &groups).into_body();
        Ok(Response::from_parts(head, body))
    }

    async fn is_served(&self) -> bool {
        let remembered = || self.served.lock().unwrap_or_else(PoisonError::into_inner);
        let last = *remembered();
        if let Some((served, asked_at)) = last
            && asked_at.elapsed() < REMEMBER_FOR
        {
            return served;
        }

        let probe = async {
            let call = Call::new(Method::GET, &format!("/apis/{GROUP}/{VERSION}"))?;
            Route::new(&self.host, &Identity::own())
                .json::<Value>(&call)
                .await
        };
        // A host that is slow must not hold up the virtual cluster's discovery.
        let served = matches!(tokio::time::timeout(PROBE_LIMIT, probe).await, Ok(Ok(_)));
        *remembered() = Some((served, Instant::now()));
        served
    }
}

fn add_to_group_list(list: &mut Value) {
    let version = json!({"groupVersion": format!("{GROUP}/{VERSION}"), "version": VERSION});
    let group = json!({"name": GROUP, "versions": [version], "preferredVersion": version});
    list.retain("groups", |group| group["name"] != GROUP);
    list.push("groups", group);
}

fn add_to_aggregated(list: &mut Value) {
    let resource = |plural: &str, kind: &str, scope: &str| {
        json!({
            "resource": plural,
            "responseKind": {"group": GROUP, "version": VERSION, "kind": kind},
            "scope": scope,
            "singularResource": "",
            "verbs": ["get", "list"],
        })
    };

    let resources = [
        resource("nodes", "NodeMetrics", "Cluster"),
        resource("pods", "PodMetrics", "Namespaced"),
    ];
    let version = json!({"version": VERSION, "resources": resources, "freshness": "Current"});

    list.retain("items", |group| group.name() != GROUP);
    list.push(
        "items",
        json!({"metadata": {"name": GROUP}, "versions": [version]}),
    );
}
