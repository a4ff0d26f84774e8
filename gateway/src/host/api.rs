//! The gateway's own calls on one resource of the host.

use std::marker::PhantomData;

use kubeveil_controller::{Error, Json, Key, Scope};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::{Cause, HostError, with_deadline};
use crate::model::host_names::FIELD_MANAGER;

/// The objects of one resource, in one namespace or in all, read as `T`. Each call has a deadline,
/// and its error names the object.
///
/// What is read has no `managedFields`. The host stores there whatever a tenant sends, also a time
/// or a depth that our parser refuses, and an update without the field keeps what the host has.
pub(crate) struct Api<T = Value> {
    untyped: kubeveil_controller::Api,
    namespace: String,
    reads: PhantomData<fn() -> T>,
}

impl<T> Api<T> {
    pub(super) fn new(untyped: kubeveil_controller::Api) -> Self {
        Self {
            untyped,
            namespace: String::new(),
            reads: PhantomData,
        }
    }

    pub(crate) fn within(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    pub(crate) fn typed<U>(self) -> Api<U> {
        Api::new(self.untyped).within(&self.namespace)
    }

    /// Lists give only each object's metadata.
    pub(crate) fn metadata_only(self) -> Self {
        Self {
            untyped: self.untyped.metadata_only(),
            ..self
        }
    }

    /// What is created or replaced can later be told to be ours, by its field manager.
    pub(crate) fn signed(self) -> Self {
        Self {
            untyped: self.untyped.with_field_manager(FIELD_MANAGER),
            ..self
        }
    }

    /// The same calls with nothing added or removed, for the crates that take them so.
    pub(crate) fn untyped(&self) -> &kubeveil_controller::Api {
        &self.untyped
    }

    pub(crate) async fn count(&self) -> Result<u64, HostError> {
        let action = format!("count {}", self.untyped.resource().plural);
        with_deadline(action, self.untyped.count(&self.namespace)).await
    }

    /// Succeeds if there is no such object.
    pub(crate) async fn delete(&self, name: &str) -> Result<(), HostError> {
        self.delete_if(name, Value::Null).await
    }

    /// Deletes it only while it has the `uid` or the `resourceVersion` in `preconditions`.
    pub(crate) async fn delete_if(
        &self,
        name: &str,
        preconditions: Value,
    ) -> Result<(), HostError> {
        let options = json!({"preconditions": preconditions});
        let key = self.key(name);
        with_deadline(
            self.describe("delete", name),
            self.untyped.delete_key(&key, &options),
        )
        .await
        .map(drop)
    }

    fn key(&self, name: &str) -> Key {
        Key::new(&self.namespace, name)
    }

    /// Such as `read the Secret kubeveil-system/kubeveil-ca`.
    fn describe(&self, verb: &str, name: &str) -> String {
        let noun = match &*self.untyped.resource().kind {
            "Namespace" => "namespace",
            "Tenant" => "tenant",
            kind => kind,
        };
        let action = format!("{verb} the {noun} {}", self.key(name));
        action.trim_end().to_owned()
    }

    /// The object as JSON, in this namespace.
    fn encode(&self, object: &impl Serialize) -> Value {
        let mut object = json!(object);
        if !self.namespace.is_empty() {
            object.set("metadata.namespace", &*self.namespace);
        }
        object
    }
}

impl<T: Serialize + DeserializeOwned> Api<T> {
    pub(crate) async fn get(&self, name: &str) -> Result<Option<T>, HostError> {
        let read = async {
            let found = self.untyped.get(&self.key(name)).await?;
            found.map(decode).transpose()
        };
        with_deadline(self.describe("read", name), read).await
    }

    pub(crate) async fn list(&self) -> Result<Vec<T>, HostError> {
        self.select(Scope::default()).await
    }

    /// The objects that match the selectors of `scope`.
    pub(crate) async fn select(&self, scope: Scope) -> Result<Vec<T>, HostError> {
        let mut objects = Vec::new();
        self.for_each(scope, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Like [`select`](Self::select), with only a page in memory. Each page has a deadline.
    pub(crate) async fn for_each(
        &self,
        mut scope: Scope,
        mut visit: impl FnMut(T),
    ) -> Result<(), HostError> {
        scope.namespace = Scope::namespace(&self.namespace).namespace;
        let resource = self.untyped.resource();
        let visited = self.untyped.for_each(&scope, |mut item| {
            // The items of a list come without these two.
            item.set("apiVersion", &*resource.api_version);
            item.set("kind", &*resource.kind);
            decode(item).map(&mut visit)
        });
        visited
            .await
            .map_err(|cause| HostError::new(format!("list {}", resource.plural), cause))
    }

    pub(crate) async fn create(&self, object: &T) -> Result<T, HostError> {
        let object = self.encode(object);
        self.send("create", object.name(), self.untyped.create(&object))
            .await
    }

    /// Asks whether an object could be created, and stores nothing.
    pub(crate) async fn create_dry(&self, object: &T) -> Result<T, HostError> {
        let object = self.encode(object);
        self.send("create", object.name(), self.untyped.create_dry(&object))
            .await
    }

    /// It fails with 409 if the object has changed since it was read.
    pub(crate) async fn replace(&self, object: &T) -> Result<T, HostError> {
        let object = self.encode(object);
        self.send("update", object.name(), self.untyped.replace(&object, ""))
            .await
    }

    /// A server-side apply, which takes its fields from any other manager.
    pub(crate) async fn apply(&self, manifest: &Value) -> Result<T, HostError> {
        self.send("apply", manifest.name(), self.untyped.apply(manifest))
            .await
    }

    /// Applies a JSON merge patch.
    pub(crate) async fn merge(&self, name: &str, patch: &Value) -> Result<T, HostError> {
        self.send(
            "update",
            name,
            self.untyped.merge(&self.key(name), "", patch),
        )
        .await
    }

    /// Applies a JSON merge patch to the subresource `status`.
    pub(crate) async fn merge_status(&self, name: &str, patch: &Value) -> Result<T, HostError> {
        let key = self.key(name);
        self.send(
            "update the status of",
            name,
            self.untyped.merge(&key, "status", patch),
        )
        .await
    }

    async fn send(
        &self,
        verb: &str,
        name: &str,
        call: impl Future<Output = Result<Value, Error>>,
    ) -> Result<T, HostError> {
        with_deadline(self.describe(verb, name), async { decode(call.await?) }).await
    }
}

fn decode<T: DeserializeOwned>(mut object: Value) -> Result<T, Cause> {
    object.remove("metadata.managedFields");
    Ok(serde_json::from_value(object)?)
}

impl Api {
    /// Changes an object, unless `change` returns false, and leaves each field with its manager. A
    /// plain update would take the field, and its manager's next apply would conflict.
    pub(crate) async fn amend(
        &self,
        name: &str,
        change: impl FnOnce(&mut Value) -> bool,
    ) -> Result<(), HostError> {
        let key = self.key(name);
        let amended = async {
            let Some(mut object) = self.untyped.get(&key).await? else {
                return Ok(());
            };
            if !change(&mut object) {
                return Ok(());
            }
            let stored = self.untyped.replace(&object, "").await?;
            let managers = json!({"metadata": {
                "resourceVersion": stored.resource_version(),
                "managedFields": object.items("metadata.managedFields"),
            }});
            self.untyped.merge(&key, "", &managers).await.map(drop)
        };
        with_deadline(self.describe("update", name), amended).await
    }
}
