//! The host, as one viewer reaches it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, Entry, WARNING};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use kubeveil_proxy::{Call, Response, Route, Status, Upstream};
use kubeveil_translate::{JsonPatcher, NameMap, Verb};
use serde::Deserialize;
use serde_json::Value;

use crate::error::unreadable;
use crate::host_sizes::HostSizes;
use crate::protobuf;
use crate::viewer::Viewer;

/// How long the bindings may take to appear in a new namespace.
pub(crate) const BINDING_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(50);

const NAMESPACES: &str = "/api/v1/namespaces";
pub(crate) const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// Clones are cheap. Its routes change no names.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) upstream: Upstream,
    pub(crate) viewer: Arc<dyn Viewer>,
    pub(crate) host_sizes: HostSizes,
}

impl Session {
    pub(crate) fn names(&self) -> &dyn NameMap {
        self.viewer.translator().names()
    }

    pub(crate) fn as_client(&self) -> Route<'_> {
        Route::new(&self.upstream, self.viewer.identity())
    }

    pub(crate) fn as_overseer(&self) -> Route<'_> {
        Route::new(&self.upstream, self.viewer.overseer())
    }

    /// The host's name for the viewer's `default`. It need not exist: a list there is then empty.
    pub(crate) fn default_namespace(&self) -> Result<String, Status> {
        let name = self.names().namespace_to_host("default");
        name.ok_or_else(|| Status::unavailable("the name map has no namespace default"))
    }

    /// Whether a namespace exists and is not being deleted, by the host's own word.
    pub(crate) async fn is_active(&self, host_name: &str) -> Result<bool, Status> {
        let mut call = Call::new(Method::GET, NAMESPACES)?;
        call.request.verb = Verb::Get;
        if let Some(resource) = call.request.resource_mut() {
            resource.name = Some(host_name.to_owned());
        }
        let response = self.as_overseer().forward(&call).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let namespace: Value = self.check(response).await?.into_body().json().await?;
        Ok(namespace["metadata"]["deletionTimestamp"].is_null())
    }

    /// The host names of the viewer's namespaces. The host is asked, since any cache may lag.
    pub(crate) async fn namespaces(&self, on_behalf_of: &Call) -> Result<Vec<String>, Status> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Namespace>>,
        }
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let mut call = Call::new(Method::GET, NAMESPACES)?.in_trace_of(on_behalf_of);
        if let Some((key, value)) = self.names().confining_label() {
            call.request
                .query
                .set("labelSelector", format!("{key}={value}"));
        }
        call.headers
            .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        let list: List = self.as_overseer().json(&call).await?;
        let names = list
            .items
            .into_iter()
            .flatten()
            .map(|namespace| namespace.metadata.name);
        Ok(names
            .filter(|name| self.names().namespace_to_virtual(name).is_some())
            .collect())
    }

    /// Passes a successful response on. Its warnings, or its failure, come out in virtual names.
    pub(crate) async fn check(&self, response: Response) -> Result<Response, Status> {
        let mapped = |text: &str| self.names().text_to_virtual(text).into_owned();
        let mut response = protobuf::check(response).await.map_err(|status| {
            let message = mapped(status.message());
            status.with_message(message)
        })?;
        if let Entry::Occupied(mut warnings) = response.headers_mut().entry(WARNING) {
            for warning in warnings.iter_mut() {
                let text = mapped(&String::from_utf8_lossy(warning.as_bytes()));
                *warning = text.try_into().map_err(unreadable)?;
            }
        }
        Ok(response)
    }
}

/// Passes the next part of a document through the patcher, if it needs one.
pub(crate) fn to_virtual(patcher: &mut Option<JsonPatcher>, part: Bytes) -> Result<Bytes, Status> {
    let Some(patcher) = patcher else {
        return Ok(part);
    };
    let mut slices = Vec::new();
    patcher.feed(part, &mut slices).map_err(unreadable)?;
    Ok(slices.concat().into())
}

/// Gives a response that is composed from the host's the warnings in `from`, in place of its own.
pub fn copy_warnings(from: &HeaderMap, to: &mut Response) {
    let headers = to.headers_mut();
    headers.remove(WARNING);
    for warning in from.get_all(WARNING) {
        headers.append(WARNING, warning.clone());
    }
}
