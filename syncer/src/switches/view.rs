use std::collections::BTreeMap;

use super::{Switch, Switches};

/// The switches that one module depends on. It starts anew when one of them changes, and only then.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View(BTreeMap<Switch, Position>);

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
        Self(needs.iter().map(|&switch| (switch, position(switch))).collect())
    }

    pub(crate) fn is_on(&self, switch: Switch) -> bool {
        self.position(switch) == Position::On
    }

    pub(crate) fn is_held(&self, switch: Switch) -> bool {
        self.position(switch) >= Position::Kept
    }

    fn position(&self, switch: Switch) -> Position {
        debug_assert!(self.0.contains_key(&switch), "{switch:?} is not among the module's needs");
        self.0.get(&switch).copied().unwrap_or(Position::Off)
    }
}
