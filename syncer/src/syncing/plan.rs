//! From a configuration to the modules that it asks for.

use std::{collections::BTreeMap, sync::Arc};

use kubeveil_controller::Resource;
use kubeveil_program::Modules;

use super::{
    Holding, Record,
    module::{Shared, Spec, Wish},
};
use crate::{
    config::Config,
    kinds::{self, custom},
    switches::{Switch, Switches, View},
};

/// A module whose wish stays the same is not touched.
pub(super) fn apply(shared: &Arc<Shared>, config: &Config, modules: &mut Modules<Spec>) {
    // The file was checked with the same flags.
    let Ok(on) = config.switches(&shared.context.options) else {
        return;
    };
    let recorded = shared.record.entries();
    let is_kept = |switch: Switch| config.keeps(switch) && recorded.contains_key(switch.name());
    let held: Switches = Switch::all()
        .filter(|switch| on.has(*switch) || is_kept(*switch))
        .collect();

    // Whatever has run before is off, unless it is named below.
    let earlier = recorded
        .keys()
        .cloned()
        .chain(modules.names().map(str::to_owned));
    let mut wishes: BTreeMap<_, _> = earlier.map(|name| (name, Wish::Off)).collect();
    for switch in Switch::all() {
        let wish = match switch {
            Switch::FakeNodes if on.has(Switch::Nodes) || !held.has(Switch::Pods) => Wish::Off,
            Switch::FakeVolumes if !held.has(Switch::Claims) => Wish::Off,
            _ if on.has(switch) => {
                Wish::BuiltIn(switch, kinds::view(switch, &on, &held, &config.allow))
            }
            _ if config.keeps(switch) => Wish::Kept,
            _ => Wish::Off,
        };
        wishes.insert(switch.name().to_owned(), wish);
    }
    for entry in &config.custom_resources {
        let view = View::new(&on, &held, &custom::needs(entry));
        wishes.insert(
            entry.module(),
            if entry.enabled {
                Wish::Custom(entry.clone(), view)
            } else {
                Wish::Off
            },
        );
    }
    for (index, kind) in shared.kinds.iter().enumerate() {
        wishes.insert(kind.module(), Wish::Embedded(index));
    }
    for (name, wish) in wishes {
        modules.set(
            &name,
            Spec {
                shared: shared.clone(),
                name: name.clone(),
                wish,
            },
        );
    }
}

/// The resources of which the host may have copies, each with whether a module has really run for
/// it.
pub(super) fn suspects(on: &Switches, record: &Record) -> Vec<(Resource, bool)> {
    let recorded: Vec<_> = record.entries().into_values().flatten().collect();
    let switched = Switch::all()
        .filter(|switch| on.has(*switch))
        .flat_map(kinds::holdings);
    let unrecorded: Vec<_> = switched
        .filter(|holding| !recorded.contains(holding))
        .collect();
    let copied = |holdings: &[Holding], has_run| -> Vec<_> {
        holdings
            .iter()
            .filter_map(Holding::copied)
            .map(|resource| (resource.clone(), has_run))
            .collect()
    };
    [copied(&recorded, true), copied(&unrecorded, false)].concat()
}
