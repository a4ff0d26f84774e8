//! Changing objects on their way to and from an API server.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Api;
use crate::{Error, Resource};

/// What is being done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    /// It is about to be created.
    Create,
    /// It, or its status, is about to be replaced or applied.
    Update,
    /// It is about to be deleted.
    Delete,
    /// It was read, alone or in a list.
    Get,
}

/// Sees the objects of an [`Api`]'s calls, and may change them or fail the call.
pub trait Interceptor: Send + Sync + 'static {
    /// Whether it has anything to do with such a call. If not, the object need not be cloned for it.
    fn applies(&self, resource: &Resource, verb: Verb) -> bool;

    /// The object to go on with. For a deletion, only an error counts.
    fn intercept<'a>(
        &'a self,
        resource: &'a Resource,
        verb: Verb,
        object: Value,
    ) -> BoxFuture<'a, Result<Value, Box<dyn std::error::Error + Send + Sync>>>;
}

impl Api {
    /// Passes each object that is read, created, updated or deleted through `interceptor`.
    pub fn with_interceptor(self, interceptor: Arc<dyn Interceptor>) -> Self {
        Self {
            interceptor: Some(interceptor),
            ..self
        }
    }

    /// An object that was read, as the interceptor leaves it.
    pub(crate) async fn as_read(&self, object: Option<Value>) -> Result<Option<Value>, Error> {
        let Some(object) = object else {
            return Ok(None);
        };
        let object = self.intercepted(Verb::Get, Cow::Owned(object)).await?;
        Ok(Some(object.into_owned()))
    }

    pub(super) async fn intercepted<'a>(
        &self,
        verb: Verb,
        object: Cow<'a, Value>,
    ) -> Result<Cow<'a, Value>, Error> {
        let applies =
            |interceptor: &&Arc<dyn Interceptor>| interceptor.applies(&self.resource, verb);
        let Some(interceptor) = self.interceptor.as_ref().filter(applies) else {
            return Ok(object);
        };
        let intercepted = interceptor
            .intercept(&self.resource, verb, object.into_owned())
            .await;
        intercepted.map(Cow::Owned).map_err(Error::Intercepted)
    }
}
