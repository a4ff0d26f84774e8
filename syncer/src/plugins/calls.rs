//! Takes an object through the hooks that asked for it.

use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_plugin::{HookType, protocol::HOOK_LIMIT};
use serde_json::Value;
use tokio::time::timeout;

use super::{Plugins, excerpt, identity, remote::Remote};

/// Why an object may not go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HookError {
    /// Until a plugin registers, nobody knows which kinds it hooks.
    #[error("waiting for {0}")]
    Waiting(String),
    #[error("{owner} failed in its {hook_type} hook for {kind}: {cause}")]
    Failed {
        owner: String,
        hook_type: HookType,
        kind: String,
        cause: String,
    },
}

impl HookError {
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting(_))
    }
}

impl Plugins {
    /// The object as the hooks want it: first the embedded ones, then each plugin in the order of
    /// their names.
    pub(crate) async fn mutate(
        &self,
        hook_type: HookType,
        resource: &Resource,
        mut object: Value,
    ) -> Result<Value, HookError> {
        let remotes = self.remotes(hook_type, resource)?;
        let failed = |owner: String, cause: String| HookError::Failed {
            owner,
            hook_type,
            kind: resource.kind.to_string(),
            cause: excerpt(&cause),
        };
        for hook in &self.0.embedded {
            if hook.matches(hook_type, &resource.api_version, &resource.kind) {
                name_type(&mut object, resource);
                let call = async {
                    hook.call(hook_type, object.clone())
                        .await
                        .map_err(|error| error.to_string())
                };
                let changed = in_time(call)
                    .await
                    .and_then(|changed| identity::confirm(&object, changed));
                object = changed.map_err(|cause| failed("the embedding program".into(), cause))?;
            }
        }
        for remote in remotes {
            name_type(&mut object, resource);
            let answer = tokio::select! {
                biased;
                () = self.switched_off(&remote.name) => continue,
                answer = in_time(remote.mutate(hook_type, resource, &object)) => answer,
            };
            let outcome = answer
                .and_then(|changed| {
                    changed
                        .map(|changed| identity::confirm(&object, changed))
                        .transpose()
                })
                .map_err(|cause| failed(format!("the plugin {}", remote.name), cause));
            self.note(&remote, outcome.as_ref().err());
            object = outcome?.unwrap_or(object);
        }
        Ok(object)
    }

    fn remotes(
        &self,
        hook_type: HookType,
        resource: &Resource,
    ) -> Result<Vec<Arc<Remote>>, HookError> {
        let registry = self.0.registry.borrow();
        match registry.awaited() {
            Some(awaited) => Err(HookError::Waiting(awaited)),
            None => Ok(registry
                .active()
                .filter(|remote| remote.hooks(hook_type, resource))
                .cloned()
                .collect()),
        }
    }

    async fn switched_off(&self, name: &str) {
        // The sender lives as long as `self`.
        let _ = self
            .0
            .registry
            .subscribe()
            .wait_for(|registry| !registry.is_on(name))
            .await;
    }

    fn note(&self, remote: &Arc<Remote>, failure: Option<&HookError>) {
        // Nobody waits for this to change, so nobody is woken.
        self.0.registry.send_if_modified(|registry| {
            registry.note_call(remote, failure.map(ToString::to_string));
            false
        });
    }
}

/// The items of a list come without their type.
fn name_type(object: &mut Value, resource: &Resource) {
    object.set("apiVersion", &*resource.api_version);
    object.set("kind", &*resource.kind);
}

async fn in_time<T>(call: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(HOOK_LIMIT, call)
        .await
        .unwrap_or_else(|_| Err(format!("no answer within {HOOK_LIMIT:?}")))
}
