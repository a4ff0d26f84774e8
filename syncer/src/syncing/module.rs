//! How one module starts, and how it is cleaned up after.

use std::sync::Arc;

use kubeveil_program::{Module, Monitor, Run};

use super::{Inventory, extras::Extras, hooks, removal};
use crate::{
    CustomKind, Error,
    context::{Context, ModuleSettings},
    kinds::{
        self, BuiltInKind, ModuleParts,
        custom::{self, CustomResource},
        imports::{self, Import},
    },
    plugins::Plugins,
};

/// What the modules have in common.
pub(super) struct ModuleEnvironment {
    pub(super) context: Arc<Context>,
    pub(super) inventory: Inventory,
    pub(super) embedded_kinds: Vec<CustomKind>,
    pub(super) plugins: Plugins,
    pub(super) extras: Extras,
}

/// All that decides how a module behaves.
#[derive(PartialEq)]
pub(super) enum Desired {
    BuiltIn(&'static BuiltInKind, ModuleSettings),
    Custom(CustomResource, ModuleSettings),
    Import(Import),
    /// By its index among the embedded kinds.
    Embedded(usize),
    /// Off, with its copies left on the host.
    Kept,
    Off,
}

pub(super) struct ModuleSpec {
    pub(super) environment: Arc<ModuleEnvironment>,
    pub(super) name: String,
    pub(super) desired: Desired,
}

impl PartialEq for ModuleSpec {
    fn eq(&self, other: &Self) -> bool {
        self.desired == other.desired
    }
}

impl Module for ModuleSpec {
    fn is_on(&self) -> bool {
        !matches!(self.desired, Desired::Kept | Desired::Off)
    }

    async fn prepare(&self, monitor: &Monitor) -> Result<Run, String> {
        self.prepare_run(monitor)
            .await
            .map_err(|error| error.to_string())
    }

    async fn clean(&self) -> Result<(), String> {
        self.clean_up().await.map_err(|error| error.to_string())
    }
}

impl ModuleSpec {
    async fn prepare_run(&self, monitor: &Monitor) -> Result<Run, Error> {
        let ModuleEnvironment {
            context,
            inventory,
            plugins,
            ..
        } = &*self.environment;
        let settings = match &self.desired {
            Desired::BuiltIn(_, settings) | Desired::Custom(_, settings) => settings.clone(),
            Desired::Import(_) | Desired::Embedded(_) | Desired::Kept | Desired::Off => {
                ModuleSettings::default()
            }
        };
        let own = context.for_module(settings, monitor.clone(), hooks::interceptors(plugins));

        let ModuleParts { mut tasks, manages } = self.build(&own.0).await?;
        own.0.fill_caches().await?;
        // Before the first write, so that no crash leaves objects that nobody knows of.
        inventory.add(context, &self.name, manages).await?;

        tasks.push(hooks::retry_on_release(plugins, &tasks));
        Ok(Run::new(own, tasks))
    }

    /// Opens the caches and makes the tasks. Nothing is synced yet.
    async fn build(&self, context: &Arc<Context>) -> Result<ModuleParts, Error> {
        match &self.desired {
            Desired::BuiltIn(kind, _) => {
                let mut tasks = (kind.tasks)(context);
                for extra in kind.behaviour.extras {
                    tasks.extend(self.environment.extras.prepare(*extra, context).await?);
                }
                Ok(ModuleParts {
                    tasks,
                    manages: kind.manages.to_vec(),
                })
            }
            Desired::Custom(entry, _) => custom::configured(context, entry).await,
            Desired::Import(entry) => imports::start(context, entry).await,
            Desired::Embedded(index) => {
                custom::embedded(context, &self.environment.embedded_kinds[*index]).await
            }
            Desired::Kept | Desired::Off => Ok(ModuleParts::default()),
        }
    }

    async fn clean_up(&self) -> Result<(), Error> {
        let ModuleEnvironment {
            context,
            inventory,
            extras,
            ..
        } = &*self.environment;
        if let Ok(kind) = kinds::named(&self.name) {
            for extra in kind.behaviour.extras {
                extras.clean(*extra, context).await?;
            }
        }

        if self.desired != Desired::Off {
            return Ok(());
        }
        let Some(managed) = inventory.entries().remove(&self.name) else {
            return Ok(());
        };
        removal::remove(context, &self.name, &managed).await?;
        inventory.remove(context, &self.name).await
    }
}
