//! Where the plugins meet the modules.

use std::{collections::BTreeMap, error::Error, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use kubeveil_controller::{Interceptor, Queue, Resource, Verb};
use kubeveil_program::{Board, Task};
use serde_json::Value;

use crate::{HookType, plugins::Plugins};

const SHOW_EVERY: Duration = Duration::from_millis(500);

struct Hooks {
    plugins: Plugins,
    /// To create, update, delete and get.
    types: [HookType; 4],
}

/// For the virtual side, and for the host.
pub(super) fn interceptors(plugins: &Plugins) -> [Arc<dyn Interceptor>; 2] {
    use HookType::*;
    let sides = [
        [CreateVirtual, UpdateVirtual, DeleteVirtual, GetVirtual],
        [CreatePhysical, UpdatePhysical, DeletePhysical, GetPhysical],
    ];
    sides.map(|types| {
        Arc::new(Hooks {
            plugins: plugins.clone(),
            types,
        }) as _
    })
}

impl Interceptor for Hooks {
    fn intercept<'a>(
        &'a self,
        resource: &'a Resource,
        verb: Verb,
        object: Value,
    ) -> BoxFuture<'a, Result<Value, Box<dyn Error + Send + Sync>>> {
        let [create, update, delete, get] = self.types;
        let hook_type = match verb {
            Verb::Create => create,
            Verb::Update => update,
            Verb::Delete => delete,
            Verb::Get => get,
        };
        Box::pin(async move { Ok(self.plugins.mutate(hook_type, resource, object).await?) })
    }
}

/// Cuts the backoff of a module's objects short whenever a plugin comes or goes.
pub(super) fn retry_on_release(plugins: &Plugins, tasks: &[Task]) -> Task {
    let queues: Vec<_> = tasks.iter().filter_map(Task::queue).cloned().collect();
    let mut releases = plugins.releases();
    Task::new(async move {
        while releases.changed().await.is_ok() {
            queues.iter().for_each(Queue::retry_now);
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
            if earlier.remove(&name).flatten() != plugin.last_error {
                plugin
                    .last_error
                    .iter()
                    .for_each(|error| monitor.fail(error));
            }
            shown.insert(name, plugin.last_error);
        }
        earlier.keys().for_each(|name| board.remove(name));
        tokio::time::sleep(SHOW_EVERY).await;
    }
}
