//! The host's figures for the virtual cluster's own pods and nodes, under their virtual names.

use std::{collections::HashMap, sync::Arc};

use http::StatusCode;
use kubeveil_controller::{Json, Key, Resource, Scope};
use kubeveil_proxy::{Body, Call, Response, Router, Status};
use kubeveil_translate::{self as translate, Target, Verb};
use serde_json::{Value, json};

use super::{API_VERSION, GROUP, VERSION};
use crate::{
    context::Context,
    engine::is_mirror,
    names::markers,
    resources::{NODES, PODS, paths},
};

/// Each resource of figures, with the resource that it measures.
static MEASURED: [(Resource, Resource); 2] = [
    (
        Resource::cluster(API_VERSION, "NodeMetrics", "nodes"),
        NODES,
    ),
    (
        Resource::namespaced(API_VERSION, "PodMetrics", "pods"),
        PODS,
    ),
];

pub(super) struct Answers(pub(super) Arc<Context>);

impl Router<()> for Answers {
    async fn route(&self, (): (), call: Call) -> Result<Response, Status> {
        if !matches!(call.request.verb, Verb::Get | Verb::List) {
            return Err(Status::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "metrics can only be read and listed",
            ));
        }
        let answer = match &call.request.target {
            // The host is not asked, so that an outage there does not break discovery inside.
            Target::Other(path) if path.strip_prefix("/apis/") == Some(API_VERSION) => discovery(),
            Target::Resource(asked) if is_served(asked) => self.figures(asked, &call).await?,
            _ => return Err(not_found(call.request.url())),
        };
        Ok(Body::json_response(StatusCode::OK, &answer))
    }
}

impl Answers {
    async fn figures(&self, asked: &translate::Resource, call: &Call) -> Result<Value, Status> {
        let known = MEASURED
            .iter()
            .find(|(figures, _)| figures.plural == asked.plural);
        let (figures, subjects) = known.ok_or_else(|| not_found(call.request.url()))?;
        let kind = &figures.kind;

        // The virtual API server applies the selectors.
        let selector = |name| call.request.query.get(name).map(Into::into);
        let scope = Scope {
            namespace: asked.namespace.clone(),
            labels: selector("labelSelector"),
            fields: selector("fieldSelector"),
        };
        let api = self.0.virtual_cluster.api(subjects).metadata_only();
        let mut objects = api.list_in(&scope).await.map_err(refusal)?;
        objects.retain(|object| asked.name.as_ref().is_none_or(|name| name == object.name()));

        let measured = self.measured(figures, asked.namespace.as_deref()).await?;
        let mut items = self.join(&objects, &measured);
        let mut answer = match &asked.name {
            None => json!({"kind": format!("{kind}List"), "metadata": {}, "items": items}),
            Some(name) => {
                let mut item = items
                    .pop()
                    .ok_or_else(|| not_found(format!("{kind} {name:?}")))?;
                item.set("kind", &**kind);
                item
            }
        };
        answer.set("apiVersion", API_VERSION);
        Ok(answer)
    }

    /// The host's figures for all nodes, or for this virtual cluster's pods.
    async fn measured(
        &self,
        figures: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, Status> {
        let mut scope = self.0.host_scope(figures);
        if figures.namespaced {
            let ours = self.0.names.copies_selector(figures);
            scope.labels = Some(match namespace {
                Some(namespace) => format!("{ours},{}={namespace}", markers::NAMESPACE),
                None => ours,
            });
        }
        self.0
            .host
            .api(figures)
            .list_in(&scope)
            .await
            .map_err(refusal)
    }

    /// Gives each virtual object the figures of its copy, if that has any.
    fn join(&self, objects: &[Value], measured: &[Value]) -> Vec<Value> {
        let by_host_name: HashMap<_, _> = measured.iter().map(|item| (item.name(), item)).collect();
        let mut joined = Vec::new();
        for object in objects {
            let key = Key::of(object);
            // Host names collide, and a tenant can make a Node of any name.
            let figures = if key.namespace.is_empty() {
                by_host_name.get(&*key.name).filter(|_| is_mirror(object))
            } else {
                let host_key = self.0.names.host_key(&key);
                by_host_name
                    .get(&*host_key.name)
                    .filter(|item| item.label(markers::NAMESPACE) == key.namespace)
            };
            joined.extend(figures.map(|figures| with_metadata_of(object, figures)));
        }
        joined
    }
}

fn is_served(asked: &translate::Resource) -> bool {
    asked.group == GROUP && asked.version == VERSION && asked.subresource.is_none()
}

fn discovery() -> Value {
    let resources = MEASURED.each_ref().map(|(figures, _)| {
        json!({
            "name": figures.plural,
            "singularName": "",
            "namespaced": figures.namespaced,
            "kind": figures.kind,
            "verbs": ["get", "list"],
        })
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources})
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

fn not_found(what: String) -> Status {
    Status::new(StatusCode::NOT_FOUND, format!("{what} not found"))
}

fn refusal(error: kubeveil_controller::Error) -> Status {
    let code = match error.code() {
        Some(400) => StatusCode::BAD_REQUEST,
        Some(403) => StatusCode::FORBIDDEN,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    Status::new(code, format!("cannot read the metrics: {error}"))
}
