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
    resources::{CONFIG_MAPS, NAMESPACES, SECRETS, SERVICES, paths},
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

    let sources = context.host.cache(&resource, scope_of(import));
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
            match mirror_of(&source, from.name.is_some()) {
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

fn scope_of(Import { resource, from, .. }: &Import) -> Scope {
    let fields = match &from.name {
        Some(name) => Some(format!("metadata.name={name}")),
        // Each namespace inside has one of its own.
        None if *resource == CONFIG_MAPS => Some("metadata.name!=kube-root-ca.crt".into()),
        None => without_helm_releases(resource),
    };
    // Of the copies that virtual clusters have put on the host, only a Service can be shared.
    let may_be_copy = *resource == SERVICES && from.name.is_some();
    Scope {
        namespace: Some(from.namespace.clone()),
        labels: (!may_be_copy).then(|| format!("!{}", markers::MANAGED_BY)),
        fields,
    }
}

/// Hands to its module what vcluster has made inside for the same entry.
pub(crate) async fn inherit(context: &Context, import: &Import) -> Result<(), Error> {
    let Import { resource, to, .. } = import;
    let action = format!("take over {}", import.module());
    let labels = json!({markers::MIRROR: "true", markers::IMPORTED_BY: digest(&import.module())});
    let patch = json!({"metadata": {"labels": labels}});
    let sources = match context.host.api(resource).list_in(&scope_of(import)).await {
        // The module will say what it lacks.
        Err(error) if error.code() == Some(403) => return Ok(()),
        listed => listed.doing(&action)?,
    };
    for source in sources {
        let key = Key::new(&to.namespace, to.name.as_deref().unwrap_or(source.name()));
        match context
            .virtual_cluster
            .api(resource)
            .merge(&key, "", &patch)
            .await
        {
            Err(error) if error.code() == Some(404) => {}
            merged => drop(merged.doing(&action)?),
        }
    }
    Ok(())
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

fn mirror_of(source: &Value, is_named: bool) -> Result<Value, &'static str> {
    if !is_named && opens_a_virtual_cluster(source) {
        return Err("it has a virtual cluster's keys or kubeconfig");
    }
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

/// By the keys that the syncer and vcluster both write.
fn opens_a_virtual_cluster(source: &Value) -> bool {
    let has = |key| source["data"].get(key).is_some();
    source.text("kind") == SECRETS.kind
        && (has("sa.key") || has("config") && (has("client-key") || has("endpoint")))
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
