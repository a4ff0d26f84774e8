//! Custom resources: those that the configuration file names, and those of a program that embeds
//! the syncer.

mod config;
mod definition;
mod embedded;
mod fields;
mod returned;
mod status;

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Link, Resource};
use kubeveil_program::Task;
use serde_json::Value;

pub use self::embedded::CustomKind;
use self::{config::Named, definition::Definition, fields::Fields};
pub(crate) use self::{
    config::{CustomResource, Direction},
    embedded::embedded,
    returned::returner,
};
use super::{ManagedObjects, ModuleParts};
use crate::{
    Error, Names,
    context::Context,
    engine::{Copier, MirrorController, SyncError, SyncedKind, TargetKind},
    names::markers,
};

/// Copies the definition in, and sets the syncing of its objects up.
pub(crate) async fn configured(
    context: &Arc<Context>,
    entry: &CustomResource,
) -> Result<ModuleParts, Error> {
    let definition = Definition::read(context, &entry.crd, entry.version.as_deref()).await?;
    let resource = definition.resource.clone();
    if let Some(problem) = scope_problem(entry, &resource) {
        return Err(Error::failed(format!("sync {}", entry.crd), problem));
    }
    let keeper = definition.install(context).await?;

    let mut parts = match entry.direction {
        Direction::FromHost => ModuleParts {
            tasks: vec![mirror(context, entry, &resource)],
            manages: vec![ManagedObjects::Mirrors(resource)],
        },
        Direction::ToHost => copy(context, entry, resource).await?,
    };
    parts.tasks.push(keeper);
    Ok(parts)
}

/// Says why an entry does not fit the scope of the host's CRD.
fn scope_problem(entry: &CustomResource, resource: &Resource) -> Option<&'static str> {
    let has_namespace = entry.namespace.is_some();
    match entry.direction {
        Direction::ToHost if !resource.namespaced => {
            Some("it is cluster-scoped, so it can only come from the host")
        }
        Direction::FromHost if resource.namespaced && !has_namespace => {
            Some("it is namespaced, so it needs a namespace to be shown in")
        }
        Direction::FromHost if !resource.namespaced && has_namespace => {
            Some("it is cluster-scoped, so it takes no namespace")
        }
        Direction::ToHost | Direction::FromHost => None,
    }
}

/// Copies the tenant's objects to the host, and brings back the Secrets that are made for them.
async fn copy(
    context: &Arc<Context>,
    entry: &CustomResource,
    resource: Resource,
) -> Result<ModuleParts, Error> {
    let mut target_kinds = Vec::new();
    for field in &entry.name_fields {
        target_kinds.push(match &field.resource {
            Named::BuiltIn(target) => TargetKind::BuiltIn(target.clone()),
            Named::Custom(crd) => {
                let target = Definition::read(context, crd, None).await?;
                TargetKind::Custom(crd.clone(), target.resource)
            }
        });
    }

    let fields = Fields::new(entry);
    let mut tasks = Vec::new();
    let mut manages = vec![ManagedObjects::Copies(resource.clone())];
    if entry.name_fields.iter().any(|field| field.comes_back) {
        tasks.extend(returned::start(
            context,
            &entry.module(),
            &resource,
            &fields,
        ));
        manages.push(ManagedObjects::Returned);
    }

    let kind = Configured {
        names: context.names.clone(),
        resource,
        fields,
        target_kinds,
    };
    tasks.push(Copier::task(context, |_| kind));
    Ok(ModuleParts { tasks, manages })
}

/// Shows the host's own objects. A copy that a virtual cluster has put there is never one of them.
fn mirror(context: &Arc<Context>, entry: &CustomResource, resource: &Resource) -> Task {
    let labels = match &entry.selector {
        Some(chosen) if !chosen.trim().is_empty() => format!("!{},{chosen}", markers::MANAGED_BY),
        _ => format!("!{}", markers::MANAGED_BY),
    };

    let scope = context.host_scope(resource).with_labels(labels);
    let host_namespace = scope.namespace.clone().unwrap_or_default();
    let objects = context.host.cache(resource, scope);
    let namespace = entry.namespace.clone().unwrap_or_default();
    MirrorController::start(context, resource, |queue| {
        let queue = queue.clone();
        let shown_in = namespace.clone();
        objects.on_change(move |change| queue.add(Key::new(&shown_in, &change.key.name)));
        move |key: &Key| {
            objects
                .get(&Key::new(&host_namespace, &key.name))
                .filter(|_| key.namespace == namespace)
        }
    })
}

struct Configured {
    names: Names,
    resource: Resource,
    fields: Fields,
    target_kinds: Vec<TargetKind>,
}

impl SyncedKind for Configured {
    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        self.target_kinds.clone()
    }

    fn targets(&self, object: &Value) -> Vec<Link> {
        self.fields.links(object, |_| true)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        self.fields
            .translate(&self.names, original)
            .map_err(SyncError::Invalid)
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        status::note_generation(original, copy);
        Ok(())
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        let named = self.targets(original).into_iter().map(|link| link.key);
        let keys: Vec<_> = named.chain([Key::of(original)]).collect();
        original.set("status", status::translate(&self.names, copy, &keys));
    }
}
