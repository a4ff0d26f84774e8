//! The kinds, each with only what sets it apart.

mod api_service;
mod budgets;
mod claims;
mod classes;
mod data;
mod endpoints;
mod events;
mod ingresses;
mod network_policies;
mod nodes;
mod pods;
mod reclaim_policy;
mod references;
mod service_accounts;
mod services;
mod storage_names;
mod volumes;

use std::sync::Arc;

use kubeveil_controller::{Queue, Resource};

pub(crate) use self::services::{Services, allocated_fields, is_api_service, lacks_allocation};
use crate::{
    context::Context,
    engine::{Copier, Kind, Module},
    resources::{CLAIMS, CONFIG_MAPS, INGRESS_CLASSES, INGRESSES, PODS, SECRETS, SERVICES, STORAGE_CLASSES},
    switches::Switch,
};

/// The modules of the kinds that are switched on.
pub(crate) struct Modules {
    pub(crate) all: Vec<Module>,
    /// Admission needs this one, to give new Services the host's addresses.
    pub(crate) services: Option<Arc<Copier<Services>>>,
}

/// Sets the kinds up, with the caches that they need. Nothing runs yet.
pub(crate) fn modules(context: &Arc<Context>) -> Modules {
    let mut all = Vec::new();
    let mut add = |switch, start: &dyn Fn() -> Module| all.extend(context.syncs(switch).then(start));
    add(Switch::Pods, &|| copy(context, |queue| pods::Pods::new(context, queue)));
    add(Switch::Pods, &|| pods::tokens(context));
    add(Switch::Endpoints, &|| copy(context, |queue| endpoints::Endpoints::new(context, queue)));
    add(Switch::Endpoints, &|| copy(context, |_| endpoints::Slices::new(context)));
    add(Switch::ConfigMaps, &|| {
        copy(context, |queue| data::Data::new(context, queue, CONFIG_MAPS, "configmaps"))
    });
    add(Switch::Secrets, &|| copy(context, |queue| data::Data::new(context, queue, SECRETS, "secrets")));
    add(Switch::Claims, &|| copy(context, |queue| claims::Claims::new(context, queue)));
    add(Switch::Events, &|| events::start(context));
    add(Switch::Ingresses, &|| copy(context, |_| ingresses::Ingresses::new(context)));
    add(Switch::NetworkPolicies, &|| {
        copy(context, |_| network_policies::NetworkPolicies(context.names.clone()))
    });
    add(Switch::DisruptionBudgets, &|| copy(context, |_| budgets::Budgets(context.names.clone())));
    add(Switch::ServiceAccounts, &|| copy(context, |_| service_accounts::ServiceAccounts));
    add(Switch::PriorityClasses, &|| copy(context, |_| classes::PriorityClasses));
    add(Switch::StorageClasses, &|| copy(context, |_| classes::StorageClasses));
    add(Switch::Volumes, &|| copy(context, |queue| volumes::Volumes::new(context, queue)));
    add(Switch::HostStorageClasses, &|| classes::mirror(context, &STORAGE_CLASSES));
    add(Switch::IngressClasses, &|| classes::mirror(context, &INGRESS_CLASSES));
    add(Switch::Nodes, &|| nodes::real(context));
    if !context.syncs(Switch::Nodes) && context.syncs(Switch::Pods) {
        add(Switch::FakeNodes, &|| nodes::fake(context));
    }
    if context.syncs(Switch::Claims) {
        add(Switch::FakeVolumes, &|| volumes::fake(context));
        add(Switch::FakeVolumes, &|| reclaim_policy::policy(context));
        add(Switch::FakeVolumes, &|| reclaim_policy::binding(context));
    }
    let services = context.syncs(Switch::Services).then(|| {
        let (copier, module) = Copier::start(context, |_| Services(context.names.clone()));
        all.extend([module, api_service::start(context)]);
        copier
    });
    Modules { all, services }
}

/// The synced resources whose copies run, hold data or take traffic.
pub(crate) fn workloads(context: &Context) -> impl Iterator<Item = Resource> {
    let kinds = [
        (Switch::Pods, PODS),
        (Switch::Claims, CLAIMS),
        (Switch::Services, SERVICES),
        (Switch::Ingresses, INGRESSES),
    ];
    kinds.into_iter().filter(|(switch, _)| context.syncs(*switch)).map(|(_, resource)| resource)
}

fn copy<K: Kind>(context: &Arc<Context>, make: impl FnOnce(&Queue) -> K) -> Module {
    Copier::start(context, make).1
}
