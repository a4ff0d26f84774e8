//! The host's Secrets, ConfigMaps and Services that the configuration file shows inside.

mod config;

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Scope};
use serde_json::{Value, json};

pub(crate) use self::config::Import;
use super::{ManagedObjects, ModuleParts};
use crate::{
    Error,
    context::{Context, without_helm_releases},
    engine::{MirrorController, body_of},
    error::Doing,
    names::{digest, markers},
    resources::{NAMESPACES, SERVICES, paths},
};

const SERVICE_FIELDS: [&str; 6] = [
    paths::CLUSTER_IP,
    "spec.clusterIPs",
    "spec.externalName",
    "spec.ipFamilies",
    "spec.ipFamilyPolicy",
    "spec.internalTrafficPolicy",
];

/// The label selector of one module's mirrors.
pub(crate) fn selector(module: &str) -> String {
    format!("{}={}", markers::IMPORTED_BY, digest(module))
}

pub(crate) async fn start(context: &Arc<Context>, import: &Import) -> Result<ModuleParts, Error> {
    let Import { resource, from, to } = import.clone();
    ensure_namespace(context, &to.namespace).await?;

    // A copy that any virtual cluster has put on the host is never shown.
    let scope = Scope {
        namespace: Some(from.namespace.clone()),
        labels: Some(format!("!{}", markers::MANAGED_BY)),
        fields: match &from.name {
            Some(name) => Some(format!("metadata.name={name}")),
            None => without_helm_releases(&resource),
        },
    };
    let sources = context.host.cache(&resource, scope);
    let module = import.module();
    let mirrors = context
        .virtual_cluster
        .cache(&resource, Scope::labelled(selector(&module)));
    let monitor = context.monitor.clone();

    let task = MirrorController::over(context, mirrors, |queue| {
        let queue = queue.clone();
        let place = to.clone();
        sources.on_change(move |change| {
            queue.add(Key::new(
                &place.namespace,
                place.name.as_ref().unwrap_or(&change.key.name),
            ));
        });
        move |key: &Key| {
            if key.namespace != to.namespace
                || to.name.as_ref().is_some_and(|name| *name != key.name)
            {
                return None;
            }
            let source = sources.get(&Key::new(
                &from.namespace,
                from.name.as_ref().unwrap_or(&key.name),
            ))?;
            match mirror_of(&source) {
                Ok(mut mirror) => {
                    mirror["metadata"]["labels"][markers::IMPORTED_BY] = digest(&module).into();
                    Some(mirror)
                }
                Err(why) => {
                    monitor.fail(format_args!("{} is not shown: {why}", Key::of(&source)));
                    None
                }
            }
        }
    });
    Ok(ModuleParts {
        tasks: vec![task],
        manages: vec![ManagedObjects::Imported(resource)],
    })
}

async fn ensure_namespace(context: &Context, name: &str) -> Result<(), Error> {
    let namespaces = context.virtual_cluster.api(&NAMESPACES);
    match namespaces
        .create(&json!({"metadata": {"name": name}}))
        .await
    {
        Err(error) if error.code() == Some(409) => Ok(()),
        made => made.map(drop).doing(format!("make the namespace {name}")),
    }
}

fn mirror_of(source: &Value) -> Result<Value, &'static str> {
    if source.text("type") == "kubernetes.io/service-account-token" {
        return Err("it is a credential of the host's");
    }
    let mut mirror = if source.text("kind") == SERVICES.kind {
        service(source)?
    } else {
        body_of(source)
    };
    for path in [paths::LABELS, paths::ANNOTATIONS] {
        mirror.set(path, source.at(path).clone());
    }
    Ok(mirror)
}

/// Both clusters have one range, and the host gives an address out only once. So a Service with
/// the same address and no selector leads to the host's.
fn service(source: &Value) -> Result<Value, &'static str> {
    if source.text(paths::CLUSTER_IP) == "None" {
        return Err("a headless Service has no address to lead to");
    }
    let kind = if source.has(paths::CLUSTER_IP) {
        "ClusterIP"
    } else {
        "ExternalName"
    };
    let mut mirror = json!({"spec": {"type": kind, "sessionAffinity": "None"}});
    for path in SERVICE_FIELDS.into_iter().chain([paths::PORTS]) {
        mirror.set(path, source.at(path).clone());
    }
    for port in mirror.items_mut(paths::PORTS) {
        port.remove("nodePort");
    }
    Ok(mirror)
}
