//! A set of built-in kinds, by the names that `--sync` takes.

use std::collections::BTreeSet;

use kubeveil_controller::Resource;

/// The built-in kinds that are switched on.
#[derive(Clone, Debug)]
pub(crate) struct Switches(BTreeSet<&'static str>);

impl Switches {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Whether the kind that syncs `resource` is on. That kind is named after the plural.
    pub(crate) fn syncs(&self, resource: &Resource) -> bool {
        self.has(&resource.plural)
    }

    pub(crate) fn set(&mut self, name: &'static str, is_on: bool) {
        if is_on {
            self.0.insert(name);
        } else {
            self.0.remove(name);
        }
    }
}

impl FromIterator<&'static str> for Switches {
    fn from_iter<I: IntoIterator<Item = &'static str>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}
