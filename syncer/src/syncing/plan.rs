//! From a configuration to the modules that it asks for.

use std::{collections::BTreeMap, sync::Arc};

use kubeveil_program::Modules;

use super::{
    Inventory,
    module::{Desired, ModuleEnvironment, ModuleSpec},
};
use crate::{
    config::Config,
    context::ModuleSettings,
    kinds::{self, BuiltInKind, ManagedObjects},
    preflight::pairing::CopiedResource,
    switches::Switches,
};

/// Starts, restarts and stops modules. One whose desired state stays the same is not touched.
pub(super) fn apply(
    environment: &Arc<ModuleEnvironment>,
    config: &Config,
    modules: &mut Modules<ModuleSpec>,
) {
    // The file was checked with the same flags.
    let Ok(on) = config.switches(&environment.context.options) else {
        return;
    };
    let mut plan = desired_modules(environment, config, &on);

    // Whatever has run before, and is not asked for now, is off.
    let recorded = environment.inventory.entries().into_keys();
    for name in recorded.chain(modules.names().map(str::to_owned)) {
        plan.entry(name).or_insert(Desired::Off);
    }

    for (name, desired) in plan {
        let spec = ModuleSpec {
            environment: environment.clone(),
            name: name.clone(),
            desired,
        };
        modules.set(&name, spec);
    }
}

fn desired_modules(
    environment: &ModuleEnvironment,
    config: &Config,
    on: &Switches,
) -> BTreeMap<String, Desired> {
    let recorded = environment.inventory.entries();
    let is_kept = |kind: &BuiltInKind| config.keeps(kind) && recorded.contains_key(kind.name);
    let on_host: Switches = kinds::ALL
        .iter()
        .filter(|kind| on.has(kind.name) || is_kept(kind))
        .map(|kind| kind.name)
        .collect();

    let mut plan = BTreeMap::new();
    for kind in kinds::ALL {
        plan.insert(kind.name.to_owned(), built_in(kind, config, on, &on_host));
    }
    for entry in &config.custom_resources {
        let desired = if entry.enabled {
            let settings = ModuleSettings::new(on, &on_host, &entry.depends_on());
            Desired::Custom(entry.clone(), settings)
        } else {
            Desired::Off
        };
        plan.insert(entry.module(), desired);
    }
    for entry in &config.from_host {
        plan.insert(entry.module(), Desired::Import(entry.clone()));
    }
    for (index, kind) in environment.embedded_kinds.iter().enumerate() {
        plan.insert(kind.module(), Desired::Embedded(index));
    }
    plan
}

fn built_in(
    kind: &'static BuiltInKind,
    config: &Config,
    on: &Switches,
    on_host: &Switches,
) -> Desired {
    if (kind.behaviour.is_idle)(on, on_host) {
        Desired::Off
    } else if on.has(kind.name) {
        Desired::BuiltIn(kind, kind.settings(on, on_host, &config.allow))
    } else if config.keeps(kind) {
        Desired::Kept
    } else {
        Desired::Off
    }
}

/// The resources of which the host may have copies: those of the modules that have run, and those
/// of the kinds that are on.
pub(super) fn copied_resources(on: &Switches, inventory: &Inventory) -> Vec<CopiedResource> {
    let recorded: Vec<_> = inventory.entries().into_values().flatten().collect();
    let switched_on = kinds::ALL
        .iter()
        .filter(|kind| on.has(kind.name))
        .flat_map(|kind| kind.manages);
    let unrecorded = switched_on.filter(|objects| !recorded.contains(objects));

    let copied = |objects: &ManagedObjects| {
        Some(CopiedResource {
            resource: objects.copied()?.clone(),
            has_run: recorded.contains(objects),
        })
    };

    recorded
        .iter()
        .chain(unrecorded)
        .filter_map(copied)
        .collect()
}
