//! The kinds, each with only what sets it apart.
//!
//! A built-in kind is one file or folder with a [`BuiltInKind`] in it, and one line of [`ALL`].
//! The switches, the modules, the cleanup and the webhook's rules all derive from that list.

mod built_in;
mod common;
pub(crate) mod custom;
mod data;
pub(crate) mod imports;

pub(crate) mod claims;
mod config_maps;
mod disruption_budgets;
mod endpoints;
mod events;
mod fake_nodes;
mod fake_volumes;
mod host_storage_classes;
mod ingress_classes;
mod ingresses;
mod network_policies;
mod nodes;
pub(crate) mod pods;
mod priority_classes;
mod runtime_classes;
mod secrets;
mod service_accounts;
pub(crate) mod services;
mod storage_classes;
pub(crate) mod volumes;

pub(crate) use self::built_in::{
    Behaviour, BuiltInKind, Extra, ManagedObjects, ModuleParts, Reviewed,
};

/// Every built-in kind, in the order in which messages list them.
pub(crate) static ALL: &[&BuiltInKind] = &[
    &pods::KIND,
    &services::KIND,
    &endpoints::KIND,
    &config_maps::KIND,
    &secrets::KIND,
    &claims::KIND,
    &events::KIND,
    &fake_nodes::KIND,
    &fake_volumes::KIND,
    &ingresses::KIND,
    &network_policies::KIND,
    &disruption_budgets::KIND,
    &service_accounts::KIND,
    &priority_classes::KIND,
    &storage_classes::KIND,
    &volumes::KIND,
    &nodes::KIND,
    &host_storage_classes::KIND,
    &ingress_classes::KIND,
    &runtime_classes::KIND,
];

/// The kind of a name that a person wrote, in any letter case.
pub(crate) fn named(name: &str) -> Result<&'static BuiltInKind, String> {
    if let Some(kind) = ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)) {
        return Ok(kind);
    }
    let names: Vec<_> = ALL.iter().map(|kind| kind.name).collect();
    Err(format!(
        "unknown kind {name:?}; the kinds are {}",
        names.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_copies_is_named_after_its_resource() {
        for kind in ALL {
            if let Some(resource) = kind.copied() {
                assert_eq!(kind.name, resource.plural);
            }
        }
    }

    #[test]
    fn each_dependency_is_in_the_list() {
        for kind in ALL {
            for resource in (kind.behaviour.depends_on)() {
                assert!(named(&resource.plural).is_ok(), "{}", kind.name);
            }
        }
    }
}
