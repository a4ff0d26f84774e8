//! `metrics.k8s.io`, for `kubectl top`: the host's figures for the virtual cluster's own pods and
//! nodes.

use std::{collections::HashMap, sync::Arc};

use http::{HeaderValue, Method, StatusCode, header};
use kubeveil_controller::{Json, Key};
use kubeveil_proxy::{Body, Call, Identity, Response, Route, Status, Upstream};
use kubeveil_translate::{Resource, Verb};
use serde_json::{Value, json};

use crate::{context::Context, engine::is_mirror, names::markers, resources::paths};

pub(super) const GROUP: &str = "metrics.k8s.io";
pub(super) const VERSION: &str = "v1beta1";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(super) fn is_discovery(path: &str) -> bool {
    path.strip_prefix("/apis/")
        .is_some_and(|rest| rest.split('/').next() == Some(GROUP))
}

pub(super) struct Metrics {
    context: Arc<Context>,
    virtual_server: Upstream,
    host: Upstream,
}

impl Metrics {
    pub(super) fn new(context: &Arc<Context>, virtual_server: Upstream, host: Upstream) -> Self {
        Self {
            context: context.clone(),
            virtual_server,
            host,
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
        let objects = self.list_virtual(resource, call).await?;
        let measured = self.list_measured(resource).await?;
        let by_host_name: HashMap<_, _> = measured
            .items("items")
            .iter()
            .map(|item| (item.name(), item))
            .collect();

        let mut joined = Vec::new();
        for object in objects.items("items") {
            let key = Key::of(object);
            if resource.name.as_ref().is_some_and(|name| *name != key.name) {
                continue;
            }
            // Host names collide, and a tenant can make a Node of any name.
            let figures = if resource.plural == "pods" {
                let host_key = self.context.names.host_key(&key);
                by_host_name
                    .get(&*host_key.name)
                    .filter(|item| item.label(markers::NAMESPACE) == key.namespace)
            } else {
                by_host_name.get(&*key.name).filter(|_| is_mirror(object))
            };
            joined.extend(figures.map(|figures| with_metadata_of(object, figures)));
        }
        Ok(joined)
    }

    /// The metadata of the virtual pods or nodes that the call selects.
    async fn list_virtual(&self, resource: &Resource, call: &Call) -> Result<Value, Status> {
        let mut list = Call::new(Method::GET, &format!("/api/v1/{}", resource.plural))?;
        list.headers
            .insert(header::ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        for selector in ["labelSelector", "fieldSelector"] {
            let value = call.request.query.get(selector).unwrap_or_default();
            list.request.query.set(selector, value);
        }
        if let Some(target) = list.request.resource_mut() {
            target.namespace.clone_from(&resource.namespace);
        }
        Route::new(&self.virtual_server, &Identity::own())
            .json(&list)
            .await
    }

    /// The host's figures for all nodes, or for this virtual cluster's pods.
    async fn list_measured(&self, resource: &Resource) -> Result<Value, Status> {
        let names = &self.context.names;
        let list = if resource.plural == "pods" {
            let path = format!(
                "/apis/{GROUP}/{VERSION}/namespaces/{}/pods",
                names.host_namespace
            );
            let mut list = Call::new(Method::GET, &path)?;
            let ours = format!("{}={}", markers::MANAGED_BY, names.cluster);
            list.request.query.set("labelSelector", ours);
            list
        } else {
            Call::new(Method::GET, &format!("/apis/{GROUP}/{VERSION}/nodes"))?
        };
        Route::new(&self.host, &Identity::own()).json(&list).await
    }
}

/// The host's figures, with nothing of the host's metadata.
fn with_metadata_of(object: &Value, figures: &Value) -> Value {
    let mut item = figures.clone();
    item.remove("metadata");
    for field in [
        paths::NAME,
        paths::NAMESPACE,
        paths::LABELS,
        paths::CREATION_TIMESTAMP,
    ] {
        item.set(field, object.at(field).clone());
    }
    item
}
