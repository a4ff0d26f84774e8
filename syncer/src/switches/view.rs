use std::collections::BTreeMap;

use kubeveil_program::guards::Allow;

use super::{Switch, Switches};

/// The settings that one module depends on. It starts anew when one of them changes, and only then.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    positions: BTreeMap<Switch, Position>,
    pub(crate) allow: Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Position {
    Off,
    /// Off, with its copies still on the host.
    Kept,
    On,
}

impl View {
    /// `held` has the kinds that are on, and those whose copies were kept.
    pub(crate) fn new(on: &Switches, held: &Switches, needs: &[Switch]) -> Self {
        let position = |switch| match (on.has(switch), held.has(switch)) {
            (true, _) => Position::On,
            (false, true) => Position::Kept,
            (false, false) => Position::Off,
        };
        let positions = needs
            .iter()
            .map(|&switch| (switch, position(switch)))
            .collect();
        Self {
            positions,
            allow: Allow::default(),
        }
    }

    /// For a module that the guards apply to.
    pub(crate) fn allowing(self, allow: &Allow) -> Self {
        Self {
            allow: allow.clone(),
            ..self
        }
    }

    pub(crate) fn is_on(&self, switch: Switch) -> bool {
        self.position(switch) == Position::On
    }

    pub(crate) fn is_held(&self, switch: Switch) -> bool {
        self.position(switch) >= Position::Kept
    }

    fn position(&self, switch: Switch) -> Position {
        debug_assert!(
            self.positions.contains_key(&switch),
            "{switch:?} is not among the module's needs"
        );
        self.positions
            .get(&switch)
            .copied()
            .unwrap_or(Position::Off)
    }
}
