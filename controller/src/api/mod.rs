//! The calls on one resource, with objects as plain JSON.

mod hook;
mod list;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub use self::hook::{Interceptor, Verb};
use crate::{Error, Json, Key, Resource, depth};

const CALL_LIMIT: Duration = Duration::from_secs(40);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

const JSON: &str = "application/json";

/// The calls on one resource of one API server. Each has a deadline.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    resource: Resource,
    interceptor: Option<Arc<dyn Interceptor>>,
    is_metadata_only: bool,
    field_manager: Option<&'static str>,
}

impl Api {
    /// The calls on `resource`, through `client`.
    pub fn new(client: kube::Client, resource: Resource) -> Self {
        Self {
            client,
            resource,
            interceptor: None,
            is_metadata_only: false,
            field_manager: None,
        }
    }

    /// Lists give only each object's metadata, and come in larger pages.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self {
            is_metadata_only: true,
            ..self
        }
    }

    /// Names the manager of the fields that `create` and `replace` write. The name is not encoded.
    #[must_use]
    pub fn with_field_manager(self, name: &'static str) -> Self {
        Self {
            field_manager: Some(name),
            ..self
        }
    }

    /// The client, for what these calls do not cover.
    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// The resource that is called on.
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// Reads an object as it is now.
    pub async fn get(&self, key: &Key) -> Result<Option<Value>, Error> {
        self.as_read(unless_missing(
            self.call(Method::GET, self.path(key, ""), JSON, None).await,
        )?)
        .await
    }

    /// Creates an object.
    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        let object = &*self
            .intercepted(Verb::Create, Cow::Borrowed(object))
            .await?;
        self.call(
            Method::POST,
            self.collection(object.namespace()) + &self.manager_query(),
            JSON,
            Some(object),
        )
        .await
    }

    /// Asks whether an object could be created, and stores nothing.
    pub async fn create_dry(&self, object: &Value) -> Result<Value, Error> {
        let path = self.collection(object.text("metadata.namespace")) + "?dryRun=All";
        self.call(Method::POST, path, JSON, Some(object)).await
    }

    /// Posts to a subresource, such as `binding` or `token`.
    pub async fn post(&self, key: &Key, subresource: &str, body: &Value) -> Result<Value, Error> {
        self.call(Method::POST, self.path(key, subresource), JSON, Some(body))
            .await
    }

    /// Replaces an object, or one of its subresources, unless it has changed since its
    /// `resourceVersion`.
    pub async fn replace(&self, object: &Value, subresource: &str) -> Result<Value, Error> {
        let object = &*self
            .intercepted(Verb::Update, Cow::Borrowed(object))
            .await?;
        self.call(
            Method::PUT,
            self.path(&Key::of(object), subresource) + &self.manager_query(),
            JSON,
            Some(object),
        )
        .await
    }

    /// Asks whether an object could be replaced, and stores nothing.
    pub async fn replace_dry(&self, object: &Value) -> Result<Value, Error> {
        let object = &*self
            .intercepted(Verb::Update, Cow::Borrowed(object))
            .await?;
        self.call(
            Method::PUT,
            self.path(&Key::of(object), "") + "?dryRun=All",
            JSON,
            Some(object),
        )
        .await
    }

    /// Replaces an object that was read, and creates one that was not.
    pub async fn save(&self, object: &Value) -> Result<Value, Error> {
        if object.has("metadata.uid") {
            self.replace(object, "").await
        } else {
            self.create(object).await
        }
    }

    /// Creates or updates an object by server-side apply, taking its fields from any other manager.
    pub async fn apply(&self, object: &Value) -> Result<Value, Error> {
        let object = &*self
            .intercepted(Verb::Update, Cow::Borrowed(object))
            .await?;
        let path = self.path(&Key::of(object), "") + "?fieldManager=kubeveil&force=true";
        self.call(
            Method::PATCH,
            path,
            "application/apply-patch+yaml",
            Some(object),
        )
        .await
    }

    /// Applies a JSON merge patch to an object, or to one of its subresources.
    pub async fn merge(&self, key: &Key, subresource: &str, patch: &Value) -> Result<Value, Error> {
        let media_type = "application/merge-patch+json";
        self.call(
            Method::PATCH,
            self.path(key, subresource),
            media_type,
            Some(patch),
        )
        .await
    }

    /// Deletes whichever object has this key, with these `DeleteOptions`. `None` if there is none.
    pub async fn delete_key(&self, key: &Key, options: &Value) -> Result<Option<Value>, Error> {
        unless_missing(
            self.call(Method::DELETE, self.path(key, ""), JSON, Some(options))
                .await,
        )
    }

    /// Deletes this very object, and never a later one of its name. `None` if it was gone already.
    pub async fn delete(
        &self,
        object: &Value,
        grace_seconds: Option<i64>,
    ) -> Result<Option<Value>, Error> {
        self.intercepted(Verb::Delete, Cow::Borrowed(object))
            .await?;
        let options = json!({
            "preconditions": {"uid": object.uid()},
            "gracePeriodSeconds": grace_seconds,
        });
        self.delete_key(&Key::of(object), &options).await
    }

    fn manager_query(&self) -> String {
        self.field_manager
            .map(|name| format!("?fieldManager={name}"))
            .unwrap_or_default()
    }

    fn collection(&self, namespace: &str) -> String {
        let Resource {
            api_version,
            plural,
            namespaced,
            ..
        } = &self.resource;
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        if *namespaced && !namespace.is_empty() {
            format!(
                "/{root}/{api_version}/namespaces/{}/{plural}",
                utf8_percent_encode(namespace, SEGMENT)
            )
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }

    fn path(&self, key: &Key, subresource: &str) -> String {
        let name = utf8_percent_encode(&key.name, SEGMENT);
        let slash = if subresource.is_empty() { "" } else { "/" };
        format!(
            "{}/{name}{slash}{subresource}",
            self.collection(&key.namespace)
        )
    }

    async fn call(
        &self,
        method: Method,
        path: String,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let call = || format!("{method} {path}");
        let failed = |source| Error::Transport {
            call: call(),
            source,
        };
        if body.is_some_and(|body| depth::exceeds(body, depth::LIMIT)) {
            return Err(Error::TooDeep);
        }
        let body = body
            .map(serde_json::to_vec)
            .transpose()
            .map_err(|error| failed(error.into()))?;
        let request = Request::builder()
            .method(&method)
            .uri(&path)
            .header(if body.is_some() { CONTENT_TYPE } else { ACCEPT }, media);
        let request = request
            .body(body.unwrap_or_default())
            .map_err(|error| failed(error.into()))?;
        tracing::debug!(%method, path, "calling");
        // Not `Client::request`, which logs a body that it cannot parse: that could be a Secret.
        match tokio::time::timeout(CALL_LIMIT, self.client.request_text(request)).await {
            Ok(Ok(text)) => depth::parse(&text).map_err(|error| failed(error.into())),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(failed(error.into())),
            Err(_) => Err(Error::Timeout {
                call: call(),
                limit: CALL_LIMIT,
            }),
        }
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api")
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}

fn unless_missing(result: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
