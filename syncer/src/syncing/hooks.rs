//! Where the plugins meet the modules.

use std::{collections::BTreeMap, error::Error, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use kubeveil_controller::{Interceptor, Resource, Verb};
use kubeveil_program::{Board, Task};
use serde_json::Value;

use crate::{HookType, context::Interceptors, plugins::Plugins};

const SHOW_EVERY: Duration = Duration::from_millis(500);

/// The hooks of one cluster, with their type for each verb.
struct Hooks {
    plugins: Plugins,
    create: HookType,
    update: HookType,
    delete: HookType,
    get: HookType,
}

/// Takes a module's calls through the plugins' hooks.
pub(super) fn interceptors(plugins: &Plugins) -> Interceptors {
    Interceptors {
        virtual_cluster: Arc::new(Hooks {
            plugins: plugins.clone(),
            create: HookType::CreateVirtual,
            update: HookType::UpdateVirtual,
            delete: HookType::DeleteVirtual,
            get: HookType::GetVirtual,
        }),
        host: Arc::new(Hooks {
            plugins: plugins.clone(),
            create: HookType::CreatePhysical,
            update: HookType::UpdatePhysical,
            delete: HookType::DeletePhysical,
            get: HookType::GetPhysical,
        }),
    }
}

impl Hooks {
    fn type_for(&self, verb: Verb) -> HookType {
        match verb {
            Verb::Create => self.create,
            Verb::Update => self.update,
            Verb::Delete => self.delete,
            Verb::Get => self.get,
        }
    }
}

impl Interceptor for Hooks {
    fn applies(&self, resource: &Resource, verb: Verb) -> bool {
        self.plugins.may_hook(self.type_for(verb), resource)
    }

    fn intercept<'a>(
        &'a self,
        resource: &'a Resource,
        verb: Verb,
        object: Value,
    ) -> BoxFuture<'a, Result<Value, Box<dyn Error + Send + Sync>>> {
        let hook_type = self.type_for(verb);
        Box::pin(async move { Ok(self.plugins.mutate(hook_type, resource, object).await?) })
    }
}

/// Cuts the backoff of a module's objects short whenever a plugin comes or goes.
pub(super) fn retry_on_release(plugins: &Plugins, tasks: &[Task]) -> Task {
    let queues: Vec<_> = tasks.iter().filter_map(Task::queue).cloned().collect();
    let mut releases = plugins.releases();
    Task::new(async move {
        while releases.changed().await.is_ok() {
            for queue in &queues {
                queue.retry_now();
            }
        }
        std::future::pending().await
    })
}

/// Keeps a row on the board for each plugin. A call to a hook wakes nobody, so this looks by
/// itself.
pub(super) async fn show(plugins: Plugins, board: Board) {
    let mut shown = BTreeMap::new();
    loop {
        let mut earlier = std::mem::take(&mut shown);
        for plugin in plugins.states() {
            let name = format!("plugin/{}", plugin.name);
            let monitor = board.monitor(&name);
            monitor.set_state(plugin.state);
            let is_news = earlier.remove(&name).flatten() != plugin.last_error;
            if is_news && let Some(error) = &plugin.last_error {
                monitor.fail(error);
            }
            shown.insert(name, plugin.last_error);
        }
        for no_longer_listed in earlier.keys() {
            board.remove(no_longer_listed);
        }
        tokio::time::sleep(SHOW_EVERY).await;
    }
}
