//! Custom resources: those that the configuration file names, and those of a program that embeds
//! the syncer.

mod definition;
mod embedded;
mod fields;
mod returned;
mod status;

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Link, Resource, Scope};
use kubeveil_program::Task;
use serde_json::Value;

pub use self::embedded::CustomKind;
use self::{definition::Definition, fields::Fields};
pub(crate) use self::{embedded::embedded, returned::returner};
use crate::{
    Error, Names,
    config::{CustomResource, Direction, Named},
    context::Context,
    engine::{Fault, Kind, Mirror, TargetKind},
    names::markers,
    switches::Switch,
    syncing::Holding,
};

/// The switches that the module of `entry` depends on.
pub(crate) fn needs(entry: &CustomResource) -> Vec<Switch> {
    let built_in = |named: &Named| {
        if let Named::BuiltIn(switch) = named {
            Some(*switch)
        } else {
            None
        }
    };
    entry
        .name_fields
        .iter()
        .filter_map(|field| built_in(&field.resource))
        .collect()
}

/// Copies the definition in, and sets the syncing of its objects up.
pub(crate) async fn configured(
    context: &Arc<Context>,
    entry: &CustomResource,
) -> Result<(Vec<Task>, Vec<Holding>), Error> {
    let definition = Definition::read(context, &entry.crd, entry.version.as_deref()).await?;
    let resource = definition.resource.clone();
    let problem = match (
        entry.direction,
        resource.namespaced,
        entry.namespace.is_some(),
    ) {
        (Direction::ToHost, false, _) => {
            Some("it is cluster-scoped, so it can only come from the host")
        }
        (Direction::FromHost, true, false) => {
            Some("it is namespaced, so it needs a namespace to be shown in")
        }
        (Direction::FromHost, false, true) => {
            Some("it is cluster-scoped, so it takes no namespace")
        }
        _ => None,
    };
    problem.map_or(Ok(()), |problem| {
        Err(Error::failed(format!("sync {}", entry.crd), problem))
    })?;
    let mut tasks = vec![definition.install(context).await?];
    if entry.direction == Direction::FromHost {
        tasks.push(mirror(context, entry, &resource));
        return Ok((tasks, vec![Holding::Mirrors(resource)]));
    }

    let mut target_kinds = Vec::new();
    for field in &entry.name_fields {
        target_kinds.push(match &field.resource {
            Named::BuiltIn(switch) => TargetKind::BuiltIn(*switch),
            Named::Custom(crd) => TargetKind::Custom(
                crd.clone(),
                Definition::read(context, crd, None).await?.resource,
            ),
        });
    }
    let fields = Fields::new(entry);
    let mut holdings = vec![Holding::Copies(resource.clone())];
    if entry.name_fields.iter().any(|field| field.comes_back) {
        tasks.extend(returned::start(
            context,
            &entry.module(),
            &resource,
            &fields,
        ));
        holdings.push(Holding::Returned);
    }
    tasks.push(super::copy(context, |_| Configured {
        names: context.names.clone(),
        resource,
        fields,
        target_kinds,
    }));
    Ok((tasks, holdings))
}

/// Shows the host's own objects. A copy that a virtual cluster has put there is never one of them.
fn mirror(context: &Arc<Context>, entry: &CustomResource, resource: &Resource) -> Task {
    let chosen = entry
        .selector
        .iter()
        .filter(|selector| !selector.trim().is_empty());
    let labels = chosen.fold(format!("!{}", markers::MANAGED_BY), |all, selector| {
        format!("{all},{selector}")
    });
    let scope = Scope {
        labels: Some(labels),
        ..context.host_scope(resource)
    };
    let host_namespace = scope.namespace.clone().unwrap_or_default();
    let objects = context.host.cache(resource, scope);
    let namespace = entry.namespace.clone().unwrap_or_default();
    Mirror::start(context, resource, |queue| {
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

impl Kind for Configured {
    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        self.target_kinds.clone()
    }

    fn targets(&self, object: &Value) -> Vec<Link> {
        self.fields.links(object, |_| true)
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        self.fields
            .translate(&self.names, original)
            .map_err(Fault::Unfit)
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        status::note_generation(original, copy);
        Ok(())
    }

    fn reflect(&self, copy: &Value, original: &mut Value) {
        let named = self.targets(original).into_iter().map(|link| link.key);
        let keys: Vec<_> = named.chain([Key::of(original)]).collect();
        original.set("status", status::translate(&self.names, copy, &keys));
    }
}
