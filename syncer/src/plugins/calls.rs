//! Takes an object through the hooks that asked for it.

use std::sync::Arc;

use kubeveil_controller::{Json, Resource};
use kubeveil_plugin::{HookType, protocol::HOOK_LIMIT};
use serde_json::Value;
use tokio::time::timeout;

use super::{Plugins, identity, remote::Remote};
use crate::{BoxError, engine::HookError};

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
        let failed = |owner: String, cause: BoxError| HookError::Failed {
            owner,
            hook_type,
            kind: resource.kind.to_string(),
            cause,
        };

        for hook in &self.0.embedded {
            if !hook.matches(hook_type, &resource.api_version, &resource.kind) {
                continue;
            }
            name_type(&mut object, resource);
            let answer = in_time(hook.call(hook_type, object.clone())).await;
            object = answer
                .and_then(|changed| identity::confirm(&object, changed))
                .map_err(|cause| failed("the embedding program".into(), cause))?;
        }

        for remote in remotes {
            name_type(&mut object, resource);
            // Switching a plugin off must end the wait for one that hangs.
            let answer = tokio::select! {
                biased;
                () = self.switched_off(&remote.name) => continue,
                answer = in_time(remote.mutate(hook_type, resource, &object)) => answer,
            };
            let outcome = match answer {
                Ok(Some(changed)) => identity::confirm(&object, changed),
                Ok(None) => Ok(object),
                Err(cause) => Err(cause),
            };
            let outcome =
                outcome.map_err(|cause| failed(format!("the plugin {}", remote.name), cause));
            self.note(&remote, outcome.as_ref().err());
            object = outcome?;
        }
        Ok(object)
    }

    /// Whether [`mutate`](Self::mutate) has a hook to call, or a plugin to wait for.
    pub(crate) fn may_hook(&self, hook_type: HookType, resource: &Resource) -> bool {
        let mut embedded = self.0.embedded.iter();
        embedded.any(|hook| hook.matches(hook_type, &resource.api_version, &resource.kind))
            || !self
                .remotes(hook_type, resource)
                .is_ok_and(|remotes| remotes.is_empty())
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
                .filter(|remote| remote.has_hook(hook_type, resource))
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
        // No task waits for a call's outcome, so the change is reported as none.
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

async fn in_time<T>(call: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
    match timeout(HOOK_LIMIT, call).await {
        Ok(answer) => answer,
        Err(_) => Err(format!("no answer within {HOOK_LIMIT:?}").into()),
    }
}
