//! The objects of `--manifests`, each of which is applied once for each content that it has. What
//! the tenant does with them afterwards stays.

use std::{collections::HashSet, path::Path, sync::Arc, time::Duration};

use kube::{
    core::GroupVersion,
    discovery::{self, Scope},
};
use kubeveil_controller::{Json, Key, Resource};
use kubeveil_plugin::BoxError;
use kubeveil_program::{Board, ModuleState};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    context::Context,
    error::Doing,
    names::digest,
    resources::{CONFIG_MAPS, paths},
    tasks::spawn,
};

/// The ConfigMap in `kube-system` that has the digest of each applied object, one to a line.
const RECORD: &str = "kubeveil-manifests";
const DISCOVERY_LIMIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(super) struct Manifests(Arc<[Value]>);

impl Manifests {
    pub(super) fn read(file: Option<&Path>) -> Result<Self, Error> {
        let Some(file) = file else {
            return Ok(Self::default());
        };
        let action = format!("use --manifests {}", file.display());
        let text = kubeveil_certs::read_text(file).doing(&action)?;
        // kubectl reads a file mode such as 0644 as octal.
        let as_kubectl = serde_saphyr::options! { legacy_octal_numbers: true };
        // The parser's snippet could quote a Secret.
        let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, as_kubectl)
            .map_err(|error| error.without_snippet().to_string())
            .doing(&action)?;

        let mut objects = Vec::new();
        for document in documents.into_iter().filter(|document| !document.is_null()) {
            match document.text("kind") {
                "List" => objects.extend_from_slice(document.items("items")),
                _ => objects.push(document),
            }
        }
        for (index, object) in objects.iter().enumerate() {
            if let Some(missing) = ["apiVersion", "kind", paths::NAME]
                .into_iter()
                .find(|path| object.text(path).is_empty())
            {
                return Err(Error::failed(
                    action,
                    format!("its object {} has no {missing}", index + 1),
                ));
            }
        }
        Ok(Self(objects.into()))
    }

    /// Returns once all is applied, or the rest makes no headway. That is tried again in `tasks`.
    pub(super) async fn start(
        &self,
        context: &Arc<Context>,
        board: &Board,
        tasks: &mut JoinSet<Error>,
    ) {
        if self.0.is_empty() {
            return;
        }
        let monitor = board.monitor("manifests");
        monitor.set_state(ModuleState::Starting);
        let settled = CancellationToken::new();
        let mut work = Work {
            context: context.clone(),
            applied: Vec::new(),
            pending: self.0.to_vec(),
        };

        let tell = settled.clone();
        spawn(tasks, async move {
            let mut pause = FIRST_PAUSE;
            let mut left = work.pending.len();
            while let Err(error) = work.attempt().await {
                // An object may only have come before its namespace, or too soon after its CRD.
                if work.pending.len() == left {
                    tracing::error!("{error}; this will be tried again");
                    monitor.fail(error);
                    monitor.set_state(ModuleState::Failing);
                    tell.cancel();
                    pause = (pause * 2).min(LAST_PAUSE);
                }
                left = work.pending.len();
                sleep(pause).await;
            }
            monitor.set_state(ModuleState::Running);
            tell.cancel();
            std::future::pending::<()>().await;
        });
        settled.cancelled().await;
    }
}

struct Work {
    context: Arc<Context>,
    applied: Vec<String>,
    pending: Vec<Value>,
}

impl Work {
    /// Tries each pending object, and returns the first failure.
    async fn attempt(&mut self) -> Result<(), Error> {
        const ACTION: &str = "record which manifests are applied";
        let records = self.context.virtual_cluster.api(&CONFIG_MAPS);
        let key = Key::new("kube-system", RECORD);
        let record = records.get(&key).await.doing(ACTION)?;
        let record = record.unwrap_or_default();
        let recorded: HashSet<_> = record.text("data.applied").lines().collect();

        let mut outcome = Ok(());
        for object in std::mem::take(&mut self.pending) {
            let digest = digest(&object.to_string());
            if !recorded.contains(&*digest)
                && let Err(cause) = self.apply(object.clone()).await
            {
                let action = format!("apply the {} {}", object.text("kind"), Key::of(&object));
                outcome = outcome.and(Err(Error::failed(action, cause)));
                self.pending.push(object);
            } else {
                self.applied.push(digest);
            }
        }

        let record = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": key.namespace, "name": key.name},
            "data": {"applied": self.applied.join("\n")},
        });
        outcome.and(records.apply(&record).await.map(drop).doing(ACTION))
    }

    async fn apply(&self, mut object: Value) -> Result<(), BoxError> {
        let cluster = &self.context.virtual_cluster;
        let version: GroupVersion = object.text("apiVersion").parse()?;
        let kind = version.with_kind(object.text("kind"));
        let client = cluster.client();
        let (found, served) =
            timeout(DISCOVERY_LIMIT, discovery::pinned_kind(&client, &kind)).await??;

        let is_namespaced = served.scope == Scope::Namespaced;
        if is_namespaced && object.namespace().is_empty() {
            object.set(paths::NAMESPACE, "default");
        }
        let resource = Resource::new(found.api_version, found.kind, found.plural, is_namespaced);
        cluster.api(&resource).apply(&object).await?;
        Ok(())
    }
}
