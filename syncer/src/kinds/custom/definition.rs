//! The host's CustomResourceDefinition, and its copy in the virtual cluster.

use std::{sync::Arc, time::Duration};

use kubeveil_controller::{Json, Key, Next, Queue, Resource, Scope};
use kubeveil_program::Task;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Error,
    context::Context,
    engine::{self, Reconcile, Reporter, SyncError, is_mirror, metadata},
    error::Doing,
    names::markers,
};

const DEFINITIONS: Resource = Resource::cluster(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
const SERVED_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Definition {
    key: Key,
    /// At the one version that is synced.
    pub(super) resource: Resource,
}

impl Definition {
    /// Reads the host's CRD. Without a `version`, the one that the host stores is synced, or else
    /// the first that it serves.
    pub(super) async fn read(
        context: &Context,
        name: &str,
        version: Option<&str>,
    ) -> Result<Self, Error> {
        let key = Key::cluster(name);
        let action = format!("use the host's CRD {name}");
        let found = context.host.api(&DEFINITIONS).get(&key).await;
        let definition = found
            .doing(&action)?
            .ok_or("there is none")
            .doing(&action)?;
        let spec = &definition["spec"];

        let served = spec
            .items("versions")
            .iter()
            .filter(|entry| entry["served"] == true);
        let fitting = served.filter(|entry| version.is_none_or(|version| entry["name"] == version));
        let Some(chosen) = fitting.min_by_key(|entry| entry["storage"] != true) else {
            let wanted = version.unwrap_or("any version");
            return Err(Error::failed(action, format!("it does not serve {wanted}")));
        };

        let api_version = format!("{}/{}", spec.text("group"), chosen.text("name"));
        let kind = spec.text("names.kind").to_owned();
        let plural = spec.text("names.plural").to_owned();
        Ok(Self {
            key,
            resource: Resource::new(api_version, kind, plural, spec["scope"] == "Namespaced"),
        })
    }

    /// Copies the CRD in, and waits until it is served. The task puts the copy back in step after a
    /// change on either side.
    pub(super) async fn install(self, context: &Arc<Context>) -> Result<Task, Error> {
        let action = format!("copy the CRD {} in", self.key);
        self.copy(context).await.doing(&action)?;
        let deadline = Instant::now() + SERVED_LIMIT;
        while let Err(error) = context
            .virtual_cluster
            .api(&self.resource)
            .list("kube-public")
            .await
        {
            if Instant::now() > deadline {
                return Err(Error::failed(
                    action,
                    format!("it is not served after {SERVED_LIMIT:?}: {error}"),
                ));
            }
            sleep(Duration::from_millis(100)).await;
        }

        let (queue, workers) = Queue::new();
        for cluster in [&context.host, &context.virtual_cluster] {
            let scope = Scope {
                fields: Some(format!("metadata.name={}", self.key)),
                ..Scope::default()
            };
            engine::queue_changes(&cluster.cache(&DEFINITIONS, scope), &queue);
        }

        let controller = DefinitionController {
            context: context.clone(),
            definition: self,
            reporter: Reporter::default(),
        };
        Ok(engine::task(workers, Arc::new(controller)))
    }

    /// The copy is never deleted, since the tenant's objects would go with it.
    async fn copy(&self, context: &Context) -> Result<(), SyncError> {
        let api = context.virtual_cluster.api(&DEFINITIONS);
        let unfit = |why: &str| SyncError::Invalid(why.into());
        let host = context.host.api(&DEFINITIONS).get(&self.key).await?;
        let host = host.ok_or_else(|| unfit("the host no longer has it"))?;
        let current = api.get(&self.key).await?;
        if current.as_ref().is_some_and(|current| !is_mirror(current)) {
            return Err(unfit("the virtual cluster has its own of that name"));
        }
        api.apply(&self.translate(&host, &current.unwrap_or_default()))
            .await?;
        Ok(())
    }

    fn translate(&self, host: &Value, current: &Value) -> Value {
        let mut spec = host["spec"].clone();
        // The host's conversion webhook is out of reach, so only one version is served.
        spec.set("conversion", json!({"strategy": "None"}));
        // A version that was once stored must stay in the list.
        for earlier in current.items("spec.versions") {
            if !spec
                .items("versions")
                .iter()
                .any(|version| version["name"] == earlier["name"])
            {
                spec.push("versions", earlier.clone());
            }
        }

        for version in spec.items_mut("versions") {
            let is_synced = version["name"] == self.resource.group_version().1;
            version["served"] = is_synced.into();
            version["storage"] = is_synced.into();
            version["subresources"]["status"] = json!({});
        }

        json!({
            "apiVersion": DEFINITIONS.api_version,
            "kind": DEFINITIONS.kind,
            "metadata": {
                "name": self.key.name,
                "labels": {markers::MIRROR: "true"},
                "annotations": metadata::annotations(host),
            },
            "spec": spec,
        })
    }
}

struct DefinitionController {
    context: Arc<Context>,
    definition: Definition,
    reporter: Reporter,
}

impl Reconcile for DefinitionController {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self
            .definition
            .copy(&self.context)
            .await
            .map(|()| Next::Settled);
        self.reporter
            .finish(&self.context, &DEFINITIONS, &key, None, outcome)
            .await
    }
}
