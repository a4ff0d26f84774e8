//! `metrics.k8s.io`, for `kubectl top`: the host's figures for the virtual cluster's own pods and
//! nodes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, StatusCode, header};
use kubeveil_controller::{Json, Key};
use kubeveil_proxy::{Body, Call, Identity, Response, Route, Status, Upstream};
use kubeveil_translate::{Resource, Verb};
use serde_json::{Value, json};

use crate::{context::Context, engine::is_mirror, names::markers};

pub(super) const GROUP: &str = "metrics.k8s.io";
const VERSION: &str = "v1beta1";
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(super) fn is_discovery(path: &str) -> bool {
    path.strip_prefix("/apis/")
        .is_some_and(|rest| rest.split('/').next() == Some(GROUP))
}

pub(super) struct Metrics {
    context: Arc<Context>,
    inner: Upstream,
    host: Upstream,
    /// Whether the host serves the group, and when it was asked.
    served: Mutex<Option<(bool, Instant)>>,
}

impl Metrics {
    pub(super) fn new(context: &Arc<Context>, inner: Upstream, host: Upstream) -> Self {
        Self {
            context: context.clone(),
            inner,
            host,
            served: Mutex::default(),
        }
    }

    /// The caller must have been authorized: the host sees only the syncer.
    pub(super) async fn answer(&self, call: &Call) -> Result<Response, Status> {
        let not_found =
            |what: String| Status::new(StatusCode::NOT_FOUND, format!("{what} not found"));
        if !matches!(call.request.verb, Verb::Get | Verb::List) {
            return Err(Status::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "metrics can only be read and listed",
            ));
        }
        let Some(resource) = call.request.resource() else {
            return Route::new(&self.host, &Identity::own()).forward(call).await;
        };
        let kind = match (&*resource.plural, &*resource.version, &resource.subresource) {
            ("pods", VERSION, None) => "PodMetrics",
            ("nodes", VERSION, None) => "NodeMetrics",
            _ => return Err(not_found(call.request.url())),
        };
        let mut items = self.join(resource, call).await?;
        let mut answer = match &resource.name {
            None => json!({"kind": format!("{kind}List"), "metadata": {}, "items": items}),
            Some(name) => {
                let mut item = items
                    .pop()
                    .ok_or_else(|| not_found(format!("{kind} {name:?}")))?;
                item.set("kind", kind);
                item
            }
        };
        answer.set("apiVersion", format!("{GROUP}/{VERSION}"));
        Ok(Body::json_response(StatusCode::OK, &answer))
    }

    /// The virtual API server applies the selectors, and each object that it lists gets its copy's
    /// figures.
    async fn join(&self, resource: &Resource, call: &Call) -> Result<Vec<Value>, Status> {
        let names = &self.context.names;
        let is_pods = resource.plural == "pods";
        let mut list = Call::new(Method::GET, &format!("/api/v1/{}", resource.plural))?;
        list.headers
            .insert(header::ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        for selector in ["labelSelector", "fieldSelector"] {
            list.request.query.set(
                selector,
                call.request.query.get(selector).unwrap_or_default(),
            );
        }
        if let Some(target) = list.request.resource_mut() {
            target.namespace.clone_from(&resource.namespace);
        }
        let objects: Value = Route::new(&self.inner, &Identity::own())
            .json(&list)
            .await?;

        let scope = if is_pods {
            format!("namespaces/{}/", names.host_namespace)
        } else {
            String::new()
        };
        let mut measure = Call::new(
            Method::GET,
            &format!("/apis/{GROUP}/{VERSION}/{scope}{}", resource.plural),
        )?;
        if is_pods {
            measure.request.query.set(
                "labelSelector",
                format!("{}={}", markers::MANAGED_BY, names.cluster),
            );
        }
        let measured: Value = Route::new(&self.host, &Identity::own())
            .json(&measure)
            .await?;
        let measured: HashMap<_, _> = measured
            .items("items")
            .iter()
            .map(|item| (item.text("metadata.name"), item))
            .collect();

        let joined = objects.items("items").iter().filter_map(|object| {
            let key = Key::of(object);
            let item = match is_pods {
                true => measured
                    .get(&*names.host_key(&key).name)
                    .filter(|item| item.label(markers::NAMESPACE) == key.namespace),
                false => measured.get(&*key.name).filter(|_| is_mirror(object)),
            };
            let mut item = Value::clone(
                item.filter(|_| resource.name.as_ref().is_none_or(|name| *name == key.name))?,
            );
            item.remove("metadata");
            for field in [
                "metadata.name",
                "metadata.namespace",
                "metadata.labels",
                "metadata.creationTimestamp",
            ] {
                item.set(field, object.at(field).clone());
            }
            Some(item)
        });
        Ok(joined.collect())
    }

    /// Answers `/apis`. kubectl asks for metrics only if their group is listed there.
    pub(super) async fn add_to_discovery(
        &self,
        route: Route<'_>,
        mut call: Call,
    ) -> Result<Response, Status> {
        if call.method() != Method::GET || !self.is_served().await {
            return route.forward(&call).await;
        }
        call.headers.remove(header::IF_NONE_MATCH);
        let (mut head, body) = Status::check(route.forward(&call).await?)
            .await?
            .into_parts();
        let original = body.bytes().await?;
        let Ok(mut groups) = serde_json::from_slice::<Value>(&original) else {
            return Ok(Response::from_parts(head, original.into()));
        };
        head.headers.remove(header::ETAG);
        head.headers.remove(header::CONTENT_LENGTH);
        if groups["kind"] == "APIGroupList" {
            let version = json!({"groupVersion": format!("{GROUP}/{VERSION}"), "version": VERSION});
            groups.retain("groups", |group| group["name"] != GROUP);
            groups.push(
                "groups",
                json!({"name": GROUP, "versions": [version], "preferredVersion": version}),
            );
        } else {
            let resources = [("nodes", "NodeMetrics", "Cluster"), ("pods", "PodMetrics", "Namespaced")].map(|(plural, kind, scope)| {
                let kind = json!({"group": GROUP, "version": VERSION, "kind": kind});
                json!({"resource": plural, "responseKind": kind, "scope": scope, "singularResource": "", "verbs": ["get", "list"]})
            });
            groups.retain("items", |group| group.text("metadata.name") != GROUP);
            let version =
                json!({"version": VERSION, "resources": resources, "freshness": "Current"});
            groups.push(
                "items",
                json!({"metadata": {"name": GROUP}, "versions": [version]}),
            );
        }
        Ok(Response::from_parts(
            head,
            Body::json_response(StatusCode::OK, &groups).into_body(),
        ))
    }

    async fn is_served(&self) -> bool {
        let remembered = || self.served.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((served, _)) = remembered().filter(|(_, asked)| asked.elapsed() < REMEMBER_FOR)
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
