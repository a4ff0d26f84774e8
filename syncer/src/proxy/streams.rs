//! exec, attach, logs, port-forward and the proxy subresources, which go to the host's copy of
//! their object.

use std::{borrow::Cow, sync::Arc};

use http::StatusCode;
use kubeveil_controller::{Json, Key};
use kubeveil_proxy::{Call, Identity, Response, Route, Status, Upstream};
use kubeveil_translate::{NameMap, Resource, Rules, Translator};

use crate::{
    context::Context,
    names::markers,
    resources::{PODS, SERVICES},
};

pub(super) struct Streams {
    context: Arc<Context>,
    host: Upstream,
    rules: Arc<Rules>,
}

impl Streams {
    pub(super) fn new(context: &Arc<Context>, host: Upstream) -> Self {
        Self {
            context: context.clone(),
            host,
            rules: Arc::new(Rules::renamed_objects()),
        }
    }

    /// The caller must have been authorized: the host sees only the syncer.
    pub(super) async fn forward(&self, target: &Resource, call: &Call) -> Result<Response, Status> {
        let resource = [PODS, SERVICES]
            .into_iter()
            .find(|resource| resource.plural == target.plural);
        let (Some(resource), Some(key)) = (resource, object(target)) else {
            let message = format!("a virtual cluster cannot connect to {}", target.plural);
            return Err(Status::forbidden(message));
        };
        let host_key = self.context.names.host_key(&key);
        self.check_copy(&resource, &key, &host_key).await?;

        let translator = Translator::new(self.rules.clone(), Arc::new(OneObject { key, host_key }));
        Route::new(&self.host, &Identity::own())
            .translated(&translator)
            .forward(call)
            .await
    }

    /// Makes sure that the host's object is the copy of this very original. It asks both API
    /// servers, because a cache may not know yet that another object has taken the name.
    async fn check_copy(
        &self,
        resource: &kubeveil_controller::Resource,
        key: &Key,
        host_key: &Key,
    ) -> Result<(), Status> {
        let context = &self.context;
        let name = &key.name;
        let originals = context.virtual_cluster.api(resource);
        let copies = context.host.api(resource);
        let (original, copy) = tokio::try_join!(originals.get(key), copies.get(host_key))
            .map_err(|error| Status::unavailable(format!("cannot look up {key}: {error}")))?;

        let Some(original) = original else {
            let message = format!("{} {name:?} not found", resource.plural);
            let status = Status::new(StatusCode::NOT_FOUND, message);
            return Err(status.about("", &resource.plural, name));
        };

        let is_ours = copy.is_some_and(|copy| {
            context.names.origin(resource, &copy).as_ref() == Some(key)
                && copy.annotation(markers::OBJECT_UID) == original.uid()
        });
        if !is_ours {
            let kind = &resource.kind;
            let message = format!("{kind} {name} is not on the host cluster yet; see its events");
            return Err(Status::bad_request(message));
        }
        Ok(())
    }
}

/// The object that a stream leads to. A proxy's target is NAME, NAME:PORT or SCHEME:NAME:PORT.
pub(super) fn object(target: &Resource) -> Option<Key> {
    let name = target.name.as_deref()?;
    let name = match name.split(':').collect::<Vec<_>>()[..] {
        [name, _] | [_, name, _] if target.subresource.as_deref() == Some("proxy") => name,
        _ => name,
    };
    Some(Key::new(target.namespace.as_deref()?, name))
}

/// A map that knows one object, so that nothing else on the host can be reached through it.
struct OneObject {
    key: Key,
    host_key: Key,
}

impl NameMap for OneObject {
    fn namespace_to_host(&self, _: &str) -> Option<String> {
        None
    }

    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        (namespace == self.host_key.namespace).then_some(&self.key.namespace)
    }

    fn object_to_host(&self, namespace: &str, name: &str) -> Option<(String, String)> {
        (Key::new(namespace, name) == self.key)
            .then(|| (self.host_key.namespace.clone(), self.host_key.name.clone()))
    }

    fn text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let whole = text.replace(&self.host_key.to_string(), &self.key.to_string());
        whole.replace(&self.host_key.name, &self.key.name).into()
    }
}
