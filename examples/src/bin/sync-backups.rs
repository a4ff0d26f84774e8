//! A plugin with a controller: it copies the tenant's Backups to the host, and brings their status
//! back.
//!
//! The host needs the definition in `examples/backups.yaml`.

use std::{process::ExitCode, sync::Arc, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::{
    api::core::v1::Service,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams,
    },
    runtime::{Controller, controller::Action, reflector::ObjectRef, watcher},
};
use kubeveil_plugin::{BoxError, Context, Plugin};
use serde_json::{Value, json};

const DEFINITION: &str = "backups.example.com";
const CLUSTER_LABEL: &str = "example.com/virtual-cluster";
/// `NAMESPACE/NAME` of the virtual object.
const ORIGIN_ANNOTATION: &str = "example.com/origin";

struct Backups {
    context: Context,
    resource: ApiResource,
    copies: Api<DynamicObject>,
    owner: Value,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let plugin = async { Plugin::from_env()?.controller(control).run().await };
    plugin
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn control(context: Context) -> Result<(), BoxError> {
    copy_definition(&context).await?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Backup"));
    let namespace = context.target_namespace.clone();
    let originals = Api::<DynamicObject>::all_with(context.virtual_cluster.clone(), &resource);
    let copies = Api::<DynamicObject>::namespaced_with(context.host.clone(), &namespace, &resource);
    let ours = watcher::Config::default().labels(&format!("{CLUSTER_LABEL}={}", context.name));
    // Like the syncer's own, the copies go when this Service does.
    let service = Api::<Service>::namespaced(context.host.clone(), &namespace)
        .get(&context.name)
        .await?;
    let owner =
        json!({"apiVersion": "v1", "kind": "Service", "name": context.name, "uid": service.uid()});
    let backups = Arc::new(Backups {
        context,
        resource: resource.clone(),
        copies: copies.clone(),
        owner,
    });

    let inward = resource.clone();
    let outward = resource.clone();
    let forwarding = Controller::new_with(
        originals.clone(),
        watcher::Config::default(),
        resource.clone(),
    )
    .watches_with(
        copies.clone(),
        resource.clone(),
        ours.clone(),
        move |copy| {
            origin(&copy).map(|(namespace, name)| {
                ObjectRef::new_with(name, inward.clone()).within(namespace)
            })
        },
    )
    .run(forward, retry, backups.clone());
    // This finds the copies whose originals went while the plugin was down too, so no finalizer is
    // needed.
    let collecting = Controller::new_with(copies, ours, resource.clone())
        .watches_with(
            originals,
            resource,
            watcher::Config::default(),
            move |original| {
                Some(ObjectRef::new_with(&host_name(&original), outward.clone()).within(&namespace))
            },
        )
        .run(collect, retry, backups);
    tokio::join!(forwarding.count(), collecting.count());
    Ok(())
}

async fn copy_definition(context: &Context) -> kube::Result<()> {
    let spec = Api::<CustomResourceDefinition>::all(context.host.clone())
        .get(DEFINITION)
        .await?
        .spec;
    let mut copy = CustomResourceDefinition {
        spec,
        ..Default::default()
    };
    copy.metadata.name = Some(DEFINITION.into());
    let definitions = Api::<CustomResourceDefinition>::all(context.virtual_cluster.clone());
    definitions
        .patch(DEFINITION, &apply(), &Patch::Apply(copy))
        .await
        .map(drop)
}

async fn forward(original: Arc<DynamicObject>, backups: Arc<Backups>) -> kube::Result<Action> {
    let namespace = original.namespace().unwrap_or_default();
    let name = original.name_any();
    let wanted = json!({
        "apiVersion": backups.resource.api_version,
        "kind": backups.resource.kind,
        "metadata": {
            "name": host_name(&original),
            "labels": {CLUSTER_LABEL: backups.context.name},
            "annotations": {ORIGIN_ANNOTATION: format!("{namespace}/{name}")},
            "ownerReferences": [backups.owner],
        },
        "spec": original.data["spec"],
    });
    let copy = backups
        .copies
        .patch(&host_name(&original), &apply(), &Patch::Apply(wanted))
        .await?;
    if copy.data["status"] != original.data["status"] {
        let mut updated = Arc::unwrap_or_clone(original);
        updated.data["status"] = copy.data["status"].clone();
        backups
            .originals(&namespace)
            .replace_status(&name, &PostParams::default(), &updated)
            .await?;
    }
    Ok(Action::await_change())
}

async fn collect(copy: Arc<DynamicObject>, backups: Arc<Backups>) -> kube::Result<Action> {
    if let Some((namespace, name)) = origin(&copy) {
        let original = backups.originals(namespace).get_opt(name).await?;
        if original.is_none_or(|original| host_name(&original) != copy.name_any()) {
            backups
                .copies
                .delete(&copy.name_any(), &DeleteParams::default())
                .await?;
        }
    }
    Ok(Action::await_change())
}

fn retry(backup: Arc<DynamicObject>, error: &kube::Error, _: Arc<Backups>) -> Action {
    tracing::warn!("cannot sync the Backup {}: {error}", backup.name_any());
    Action::requeue(Duration::from_secs(2))
}

impl Backups {
    fn originals(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.context.virtual_cluster.clone(),
            namespace,
            &self.resource,
        )
    }
}

/// A name from the UID is never too long, and never that of another object.
fn host_name(original: &DynamicObject) -> String {
    format!("backup-{}", original.uid().unwrap_or_default())
}

fn origin(copy: &DynamicObject) -> Option<(&str, &str)> {
    copy.annotations().get(ORIGIN_ANNOTATION)?.split_once('/')
}

fn apply() -> PatchParams {
    PatchParams::apply("sync-backups").force()
}
