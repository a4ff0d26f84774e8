//! The calls on one resource, with objects as plain JSON.

mod interceptor;
mod list;
mod request;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

pub use self::interceptor::{Interceptor, Verb};
use self::request::JSON;
use crate::{Error, Json, Key, Resource};

const DRY_RUN: &str = "?dryRun=All";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// The calls on one resource of one API server. Each has a deadline.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    resource: Resource,
    interceptor: Option<Arc<dyn Interceptor>>,
    pub(crate) is_metadata_only: bool,
    is_version_only: bool,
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
            is_version_only: false,
            field_manager: None,
        }
    }

    /// Lists and watches give only each object's metadata, and lists come in larger pages.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self {
            is_metadata_only: true,
            ..self
        }
    }

    /// For writes whose result is not needed: an answer has only its `metadata.resourceVersion`.
    #[must_use]
    pub fn version_only(self) -> Self {
        Self {
            is_version_only: true,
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
        let answer = self.call(Method::GET, self.path(key, ""), JSON, None).await;
        self.as_read(unless_missing(answer)?).await
    }

    /// Creates an object.
    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        let object = self
            .intercepted(Verb::Create, Cow::Borrowed(object))
            .await?;
        let path = self.collection(object.namespace()) + &self.manager_query();
        self.call(Method::POST, path, JSON, Some(&object)).await
    }

    /// Asks whether an object could be created, and stores nothing.
    pub async fn create_dry(&self, object: &Value) -> Result<Value, Error> {
        let path = self.collection(object.namespace()) + DRY_RUN;
        self.call(Method::POST, path, JSON, Some(object)).await
    }

    /// Posts to a subresource, such as `binding` or `token`.
    pub async fn post(&self, key: &Key, subresource: &str, body: &Value) -> Result<Value, Error> {
        let path = self.path(key, subresource);
        self.call(Method::POST, path, JSON, Some(body)).await
    }

    /// Replaces an object, or one of its subresources, unless it has changed since its
    /// `resourceVersion`.
    pub async fn replace(&self, object: &Value, subresource: &str) -> Result<Value, Error> {
        self.put(object, subresource, &self.manager_query()).await
    }

    /// Asks whether an object could be replaced, and stores nothing.
    pub async fn replace_dry(&self, object: &Value) -> Result<Value, Error> {
        self.put(object, "", DRY_RUN).await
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
        let object = self
            .intercepted(Verb::Update, Cow::Borrowed(object))
            .await?;
        let path = self.path(&Key::of(&object), "") + "?fieldManager=kubeveil&force=true";
        self.call(Method::PATCH, path, APPLY_PATCH, Some(&object))
            .await
    }

    /// Applies a JSON merge patch to an object, or to one of its subresources.
    pub async fn merge(&self, key: &Key, subresource: &str, patch: &Value) -> Result<Value, Error> {
        let path = self.path(key, subresource);
        self.call(Method::PATCH, path, MERGE_PATCH, Some(patch))
            .await
    }

    /// Deletes whichever object has this key, with these `DeleteOptions`. `None` if there is none.
    pub async fn delete_key(&self, key: &Key, options: &Value) -> Result<Option<Value>, Error> {
        let path = self.path(key, "");
        unless_missing(self.call(Method::DELETE, path, JSON, Some(options)).await)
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

    async fn put(&self, object: &Value, subresource: &str, query: &str) -> Result<Value, Error> {
        let object = self
            .intercepted(Verb::Update, Cow::Borrowed(object))
            .await?;
        let path = self.path(&Key::of(&object), subresource) + query;
        self.call(Method::PUT, path, JSON, Some(&object)).await
    }

    fn manager_query(&self) -> String {
        self.field_manager
            .map(|name| format!("?fieldManager={name}"))
            .unwrap_or_default()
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
