//! Reads the names of built-in kinds, from `--sync` and from the file.

use kubeveil_program::parsed;
use serde::{Deserialize, Deserializer};

use crate::{kinds, switches::Switches};

/// The name of a built-in kind, as [`kinds::ALL`] spells it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KindName(pub(super) &'static str);

impl<'de> Deserialize<'de> for KindName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| kinds::named(name).map(|kind| Self(kind.name)))
    }
}

/// The name of a kind whose copies are kept while it is off.
#[derive(Debug)]
pub(super) struct KeptKindName(pub(super) &'static str);

impl<'de> Deserialize<'de> for KeptKindName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |name| match kinds::named(name) {
            Ok(kind) if kind.behaviour.is_kept_when_off => Ok(Self(kind.name)),
            _ => Err(format!(
                "{name:?} is none of {}; only those are kept",
                kept_kinds()
            )),
        })
    }
}

/// The names as a sentence lists them: `a, b and c`.
fn kept_kinds() -> String {
    let kept = kinds::ALL
        .iter()
        .filter(|kind| kind.behaviour.is_kept_when_off);
    let mut names: Vec<_> = kept.map(|kind| kind.name).collect();
    let last = names.pop().unwrap_or_default();
    format!("{} and {last}", names.join(", "))
}

/// The default kinds, changed by a list such as `ingresses,-events`.
pub(super) fn parse(list: &str) -> Result<Switches, String> {
    let defaults = kinds::ALL.iter().filter(|kind| kind.is_on_by_default);
    let mut switches: Switches = defaults.map(|kind| kind.name).collect();
    for item in list
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        match item.strip_prefix('-') {
            Some(name) => switches.set(kinds::named(name)?.name, false),
            None => switches.set(kinds::named(item)?.name, true),
        }
    }
    Ok(switches)
}

/// Refuses kinds that cannot work together.
pub(super) fn check(on: Switches) -> Result<Switches, String> {
    match kinds::ALL
        .iter()
        .find_map(|kind| (kind.behaviour.conflict)(&on))
    {
        Some(problem) => Err(problem.to_owned()),
        None => Ok(on),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_changes_the_defaults() {
        let switches = parse(" Ingresses, -events,").unwrap();
        assert!(switches.has("ingresses") && switches.has("pods") && !switches.has("events"));
    }

    #[test]
    fn what_cannot_work_is_refused() {
        for (list, part) in [
            ("ingress", "pods, services"),
            ("-services", "DNS"),
            ("-fake-nodes", "bound"),
        ] {
            assert!(parse(list).and_then(check).unwrap_err().contains(part));
        }
    }
}
