//! The kinds, each with only what sets it apart.

mod addresses;
mod api_service;
mod budgets;
mod claims;
mod classes;
pub(crate) mod custom;
mod data;
mod endpoints;
mod events;
mod ingress_annotations;
mod ingresses;
mod made_up_nodes;
mod made_up_volumes;
mod network_policies;
mod nodes;
mod pods;
mod reclaim_policy;
mod references;
mod selectors;
mod service_accounts;
mod service_ranges;
mod services;
mod storage_names;
mod volumes;

use std::sync::Arc;

use kubeveil_controller::Queue;
use kubeveil_program::guards::Allow;

pub(crate) use self::{
    claims::BOUND_BY_CONTROLLER,
    pods::{is_token_secret, placement},
    service_ranges::cover,
    services::{Services, allocated_fields, is_api_service, lacks_allocation},
};
use crate::{
    context::Context,
    engine::{Copier, Kind, Task},
    resources::{CONFIG_MAPS, ENDPOINT_SLICES, INGRESS_CLASSES, SECRETS, STORAGE_CLASSES},
    switches::{Switch, Switches, View},
    syncing::Holding,
};

/// The kinds whose Events are shown.
const WORKLOADS: [Switch; 4] = [
    Switch::Pods,
    Switch::Claims,
    Switch::Services,
    Switch::Ingresses,
];

/// Sets a kind up, with the caches that it needs. Nothing runs yet.
pub(crate) fn tasks(switch: Switch, context: &Arc<Context>) -> Vec<Task> {
    let names = || context.names.clone();
    if let Some(storage) = switch
        .copied()
        .filter(|_| matches!(switch, Switch::Claims | Switch::Volumes))
    {
        let changed = context.storage_changed.clone();
        context
            .copies(&storage)
            .on_change(move |_| changed.notify_one());
    }
    match switch {
        Switch::Pods => vec![
            copy(context, |queue| pods::Pods::new(context, queue)),
            pods::tokens(context),
        ],
        Switch::Services => vec![api_service::start(context)],
        Switch::Endpoints => vec![
            copy(context, |queue| endpoints::Endpoints::new(context, queue)),
            copy(context, |queue| endpoints::Slices::new(context, queue)),
        ],
        Switch::ConfigMaps => {
            vec![copy(context, |queue| {
                data::Data::new(context, queue, CONFIG_MAPS, "configmaps")
            })]
        }
        Switch::Secrets => vec![copy(context, |queue| {
            data::Data::new(context, queue, SECRETS, "secrets")
        })],
        Switch::Claims => vec![copy(context, |queue| claims::Claims::new(context, queue))],
        Switch::Events => vec![events::start(context)],
        Switch::FakeNodes => made_up_nodes::tasks(context),
        Switch::FakeVolumes => {
            let guards = [
                reclaim_policy::policy(context),
                reclaim_policy::binding(context),
            ];
            made_up_volumes::tasks(context)
                .into_iter()
                .chain(guards)
                .collect()
        }
        Switch::Ingresses => vec![copy(context, |_| ingresses::Ingresses::new(context))],
        Switch::NetworkPolicies => {
            vec![copy(context, |_| {
                network_policies::NetworkPolicies(context.clone())
            })]
        }
        Switch::DisruptionBudgets => vec![copy(context, |_| budgets::Budgets(names()))],
        Switch::ServiceAccounts => vec![copy(context, |_| service_accounts::ServiceAccounts)],
        Switch::PriorityClasses => vec![copy(context, |_| classes::PriorityClasses)],
        Switch::StorageClasses => vec![copy(context, |_| classes::StorageClasses)],
        Switch::Volumes => vec![copy(context, |queue| volumes::Volumes::new(context, queue))],
        Switch::Nodes => vec![nodes::real(context)],
        Switch::HostStorageClasses => vec![classes::mirror(context, &STORAGE_CLASSES)],
        Switch::IngressClasses => vec![classes::mirror(context, &INGRESS_CLASSES)],
    }
}

/// The copier of Services, apart from their other [`tasks`]: admission needs it, to give them the
/// host's addresses.
pub(crate) fn services(context: &Arc<Context>) -> (Arc<Copier<Services>>, Task) {
    Copier::start(context, |_| Services::new(context))
}

/// What a kind asks its context about.
pub(crate) fn view(switch: Switch, on: &Switches, held: &Switches, allow: &Allow) -> View {
    use Switch::*;
    let view = View::new(on, held, needs(switch));
    match switch {
        Pods | Services | Endpoints | Claims | Ingresses | NetworkPolicies => view.allowing(allow),
        _ => view,
    }
}

fn needs(switch: Switch) -> &'static [Switch] {
    use Switch::*;
    match switch {
        Pods => &[
            Secrets,
            ConfigMaps,
            Claims,
            Endpoints,
            ServiceAccounts,
            PriorityClasses,
            NetworkPolicies,
        ],
        Services => &[Ingresses],
        Endpoints => &[Pods, Services],
        ConfigMaps | Secrets => &[Pods, Ingresses],
        Claims => &[Pods, Claims, StorageClasses, Volumes],
        Events => &WORKLOADS,
        FakeNodes | Nodes => &[Pods],
        FakeVolumes => &[StorageClasses, Volumes],
        Ingresses => &[Secrets, Services],
        Volumes => &[Claims, StorageClasses, Volumes],
        _ => &[],
    }
}

/// What goes when a kind is switched off. Virtual nodes and volumes stay, because pods and claims
/// stand on them.
pub(crate) fn holdings(switch: Switch) -> Vec<Holding> {
    let further = match switch {
        Switch::Pods => Some(Holding::Tokens),
        Switch::Endpoints => Some(Holding::Copies(ENDPOINT_SLICES)),
        Switch::HostStorageClasses => Some(Holding::Mirrors(STORAGE_CLASSES)),
        Switch::IngressClasses => Some(Holding::Mirrors(INGRESS_CLASSES)),
        _ => None,
    };
    switch
        .copied()
        .map(Holding::Copies)
        .into_iter()
        .chain(further)
        .collect()
}

fn copy<K: Kind>(context: &Arc<Context>, make: impl FnOnce(&Queue) -> K) -> Task {
    Copier::start(context, make).1
}
