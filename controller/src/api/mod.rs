mod hook;

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use http::{Method, Request, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub use self::hook::{Interceptor, Verb};
use crate::{Error, Json, Key, Resource, depth, error::with_causes};

const CALL_LIMIT: Duration = Duration::from_secs(40);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
const PAGE_SIZE: u32 = 100;
const JSON: &str = "application/json";

/// The calls on one resource of one API server. Each has a deadline.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
    resource: Resource,
    interceptor: Option<Arc<dyn Interceptor>>,
}

impl Api {
    /// The calls on `resource`, through `client`.
    pub fn new(client: kube::Client, resource: Resource) -> Self {
        Self {
            client,
            resource,
            interceptor: None,
        }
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

    /// Reads a whole collection, which should be a small one. An empty namespace means all of them.
    pub async fn list(&self, namespace: &str) -> Result<Vec<Value>, Error> {
        self.list_labelled(namespace, "").await
    }

    /// Reads the objects that match a label selector.
    pub async fn list_labelled(
        &self,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        let keep = |object| {
            objects.push(object);
            Ok::<_, Error>(())
        };
        self.for_each(namespace, selector, keep).await?;
        Ok(objects)
    }

    /// Visits the objects that match a label selector, with only a page of them in memory.
    pub async fn for_each<E: From<Error>>(
        &self,
        namespace: &str,
        selector: &str,
        mut visit: impl FnMut(Value) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut rest = String::new();
        loop {
            let [selector, token] =
                [selector, &rest].map(|text| utf8_percent_encode(text, SEGMENT).to_string());
            let query = format!("?limit={PAGE_SIZE}&labelSelector={selector}&continue={token}");
            let mut page = self
                .call(Method::GET, self.collection(namespace) + &query, JSON, None)
                .await?;
            for item in page.items_mut("items") {
                self.as_read(Some(item.take()))
                    .await?
                    .map_or(Ok(()), &mut visit)?;
            }
            rest = page.text("metadata.continue").to_owned();
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    /// Creates an object.
    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        let object = &*self
            .intercepted(Verb::Create, Cow::Borrowed(object))
            .await?;
        self.call(
            Method::POST,
            self.collection(object.text("metadata.namespace")),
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
            self.path(&Key::of(object), subresource),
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

    /// Deletes this very object, and never a later one of its name. `None` if it was gone already.
    pub async fn delete(
        &self,
        object: &Value,
        grace_seconds: Option<i64>,
    ) -> Result<Option<Value>, Error> {
        self.intercepted(Verb::Delete, Cow::Borrowed(object))
            .await?;
        let options = json!({"preconditions": {"uid": object.text("metadata.uid")}, "gracePeriodSeconds": grace_seconds});
        unless_missing(
            self.call(
                Method::DELETE,
                self.path(&Key::of(object), ""),
                JSON,
                Some(&options),
            )
            .await,
        )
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
        let (name, slash) = (
            utf8_percent_encode(&key.name, SEGMENT),
            if subresource.is_empty() { "" } else { "/" },
        );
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
        let failed = |error: &dyn std::error::Error| Error::Transport {
            call: call(),
            cause: with_causes(error),
        };
        if body.is_some_and(|body| depth::exceeds(body, depth::LIMIT)) {
            return Err(Error::TooDeep);
        }
        let body = body
            .map(serde_json::to_vec)
            .transpose()
            .map_err(|error| failed(&error))?;
        let request = Request::builder()
            .method(&method)
            .uri(&path)
            .header(CONTENT_TYPE, media);
        let request = request
            .body(body.unwrap_or_default())
            .map_err(|error| failed(&error))?;
        tracing::debug!(%method, path, "calling");
        // Not `Client::request`, which logs a body that it cannot parse: that could be a Secret.
        match tokio::time::timeout(CALL_LIMIT, self.client.request_text(request)).await {
            Ok(Ok(text)) => depth::parse(&text).map_err(|error| failed(&error)),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(failed(&error)),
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
