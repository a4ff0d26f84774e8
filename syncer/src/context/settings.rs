//! The part of the configuration that one module depends on.

use std::collections::BTreeMap;

use kubeveil_controller::Resource;
use kubeveil_program::guards::Allow;

use crate::switches::Switches;

/// The settings that one module depends on. It starts anew when one of them changes, and only then.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ModuleSettings {
    /// The kinds that the module asks about, by name.
    dependencies: BTreeMap<String, KindState>,
    pub(crate) allow: Allow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum KindState {
    Off,
    /// Off, with its copies still on the host.
    Kept,
    On,
}

impl ModuleSettings {
    /// `on_host` has the kinds that are on, and those whose copies were kept.
    pub(crate) fn new(on: &Switches, on_host: &Switches, depends_on: &[Resource]) -> Self {
        let mut settings = Self::default();
        for resource in depends_on {
            let state = if on.syncs(resource) {
                KindState::On
            } else if on_host.syncs(resource) {
                KindState::Kept
            } else {
                KindState::Off
            };
            settings
                .dependencies
                .insert(resource.plural.to_string(), state);
        }
        settings
    }

    pub(super) fn state_of(&self, resource: &Resource) -> KindState {
        let state = self.dependencies.get(&*resource.plural).copied();
        debug_assert!(
            state.is_some(),
            "the module does not say that it depends on {}",
            resource.plural
        );
        state.unwrap_or(KindState::Off)
    }
}
