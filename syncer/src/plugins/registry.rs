//! Which plugins are expected, and what each has registered.

use std::{collections::BTreeMap, sync::Arc};

use kubeveil_program::ModuleState;

use super::remote::Remote;

/// One plugin, as the ops listener shows it.
#[derive(Debug)]
pub(crate) struct PluginState {
    pub(crate) name: String,
    pub(crate) state: ModuleState,
    pub(crate) last_error: Option<String>,
}

#[derive(Default)]
pub(super) struct Registry {
    /// In the order in which their hooks run.
    entries: BTreeMap<String, Entry>,
    /// The last trouble that belongs to no expected plugin, and may be why one is missing.
    hint: Option<String>,
}

#[derive(Default)]
struct Entry {
    is_listed: bool,
    is_on: bool,
    /// Kept while the plugin is off, because nothing would tell it to register again.
    remote: Option<Arc<Remote>>,
    is_failing: bool,
    last_error: Option<String>,
}

impl Entry {
    fn is_awaited(&self) -> bool {
        self.is_on && self.remote.is_none()
    }

    fn state(&self) -> ModuleState {
        if !self.is_on {
            ModuleState::Off
        } else if self.remote.is_none() {
            ModuleState::Starting
        } else if self.is_failing {
            ModuleState::Failing
        } else {
            ModuleState::Running
        }
    }
}

impl Registry {
    pub(super) fn configure(&mut self, listed: impl IntoIterator<Item = (String, bool)>) {
        for entry in self.entries.values_mut() {
            entry.is_listed = false;
            entry.is_on = false;
        }
        for (name, is_on) in listed {
            let entry = self.entries.entry(name).or_default();
            entry.is_listed = true;
            entry.is_on = is_on;
        }
        self.entries
            .retain(|_, entry| entry.is_listed || entry.remote.is_some());
    }

    pub(super) fn listed(&self) -> Vec<&str> {
        self.names(|entry| entry.is_listed)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.entries.get(name).is_some_and(|entry| entry.is_on)
    }

    pub(super) fn is_registered(&self, name: &str) -> bool {
        self.entries
            .get(name)
            .is_some_and(|entry| entry.remote.is_some())
    }

    /// The plugins whose hooks apply.
    pub(super) fn active(&self) -> impl Iterator<Item = &Arc<Remote>> {
        self.entries
            .values()
            .filter(|entry| entry.is_on)
            .filter_map(|entry| entry.remote.as_ref())
    }

    pub(super) fn register(&mut self, remote: Remote) {
        if let Some(entry) = self.entries.get_mut(&remote.name) {
            entry.remote = Some(Arc::new(remote));
            entry.is_failing = false;
        }
        if self.awaited().is_none() {
            self.hint = None;
        }
    }

    /// Notes why a plugin could not register. `name` is what it called itself, if it got that far.
    pub(super) fn note_obstacle(&mut self, name: Option<&str>, why: String) {
        match name
            .and_then(|name| self.entries.get_mut(name))
            .filter(|entry| entry.is_listed)
        {
            Some(entry) => entry.last_error = Some(why),
            None => self.hint = Some(why),
        }
    }

    /// Notes how a call went, unless the plugin has registered again since.
    pub(super) fn note_call(&mut self, remote: &Arc<Remote>, failure: Option<String>) {
        let is_current = |entry: &&mut Entry| {
            entry
                .remote
                .as_ref()
                .is_some_and(|now| Arc::ptr_eq(now, remote))
        };
        let Some(entry) = self.entries.get_mut(&remote.name).filter(is_current) else {
            return;
        };
        entry.is_failing = failure.is_some();
        entry.last_error = failure.or(entry.last_error.take());
    }

    /// The plugins that are on and have not registered, in words.
    pub(super) fn awaited(&self) -> Option<String> {
        match &self.names(Entry::is_awaited)[..] {
            [] => None,
            [name] => Some(format!("the plugin {name}")),
            names => Some(format!("the plugins {}", names.join(", "))),
        }
    }

    /// As [`awaited`](Self::awaited), followed by all that may explain the delay.
    pub(super) fn awaited_and_why(&self) -> Option<String> {
        let mut parts = vec![self.awaited()?];
        for entry in self.entries.values().filter(|entry| entry.is_awaited()) {
            parts.extend(entry.last_error.clone());
        }
        parts.extend(self.hint.clone());
        Some(parts.join("; "))
    }

    pub(super) fn states(&self) -> Vec<PluginState> {
        let mut states = Vec::new();
        for (name, entry) in self.entries.iter().filter(|(_, entry)| entry.is_listed) {
            let hint = self.hint.clone().filter(|_| entry.is_awaited());
            states.push(PluginState {
                name: name.clone(),
                state: entry.state(),
                last_error: entry.last_error.clone().or(hint),
            });
        }
        states
    }

    fn names(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<&str> {
        self.entries
            .iter()
            .filter(|(_, entry)| wanted(entry))
            .map(|(name, _)| name.as_str())
            .collect()
    }
}
