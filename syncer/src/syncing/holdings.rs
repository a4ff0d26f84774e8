//! What a module leaves behind when it stops, and the removal of that.

use std::time::Duration;

use kubeveil_controller::{Api, Json, Key, Resource, Scope};
use kubeveil_program::Deletion;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Error,
    context::Context,
    error::Doing,
    kinds,
    names::markers,
    resources::{CLAIMS, PODS, SECRETS},
};

const DELETION_LIMIT: Duration = Duration::from_secs(60);
/// A create that was dropped on its way may still reach the API server.
const STRAGGLER_PAUSE: Duration = Duration::from_secs(1);

/// A stored format: see [`super::Record`].
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Holding {
    /// On the host.
    Copies(Resource),
    /// The pods' Secrets on the host.
    Tokens,
    /// The Secrets that came back, on both sides.
    Returned,
    /// In the virtual cluster.
    Mirrors(Resource),
}

impl Holding {
    pub(crate) fn copied(&self) -> Option<&Resource> {
        if let Self::Copies(resource) = self {
            Some(resource)
        } else {
            None
        }
    }

    async fn find(&self, context: &Context, module: &str) -> Result<Vec<(Api, Value)>, Error> {
        let names = &context.names;
        let mut found = Vec::new();
        let on_host = async |resource: &Resource, is_held: &(dyn Fn(&Value) -> bool + Sync)| {
            let api = context.host.api(resource);
            list(
                api,
                &names.host_namespace,
                &names.copies_selector(resource),
                is_held,
            )
            .await
        };
        let inside = async |resource: &Resource, selector: String| {
            list(context.inner.api(resource), "", &selector, &|_| true).await
        };
        match self {
            Self::Copies(resource) => {
                found = on_host(resource, &|copy| names.origin(resource, copy).is_some()).await?;
            }
            Self::Tokens => {
                found = on_host(&SECRETS, &|secret| kinds::is_token_secret(names, secret)).await?
            }
            Self::Returned => {
                let label = markers::RETURNED_BY;
                let value = kinds::custom::returner(module);
                found.extend(on_host(&SECRETS, &|secret| secret.label(label) == value).await?);
                found.extend(inside(&SECRETS, format!("{label}={value}")).await?);
            }
            Self::Mirrors(resource) => {
                found = inside(resource, format!("{}=true", markers::MIRROR)).await?
            }
        }
        Ok(found)
    }
}

/// Deletes what a module holds, and waits until it is gone. No hook is asked, so that a failing one
/// cannot prevent it.
pub(super) async fn remove(
    context: &Context,
    module: &str,
    holdings: &[Holding],
) -> Result<(), Error> {
    for is_last in [false, true] {
        for holding in holdings {
            let mut deletion = Deletion::default();
            for (api, object) in holding.find(context, module).await? {
                if [CLAIMS, PODS].contains(api.resource()) && !object.is_terminating() {
                    tracing::info!(
                        module,
                        "deleting the host's {} {}",
                        api.resource().kind,
                        Key::of(&object)
                    );
                }
                deletion.add(&api, &object);
            }
            let progress = |remaining: &_| tracing::info!(module, "waiting for {remaining}");
            deletion
                .run(DELETION_LIMIT, progress)
                .await
                .doing("clean up")?;
        }
        if !is_last {
            tokio::time::sleep(STRAGGLER_PAUSE).await;
        }
    }
    Ok(())
}

async fn list(
    api: Api,
    namespace: &str,
    selector: &str,
    is_held: &(dyn Fn(&Value) -> bool + Sync),
) -> Result<Vec<(Api, Value)>, Error> {
    let objects = match api
        .list_in(&Scope::namespace(namespace).with_labels(selector))
        .await
    {
        // Its definition is gone, and all its objects with it.
        Err(error) if error.code() == Some(404) => Vec::new(),
        listed => listed.doing(format!("list the {} to clean up", api.resource().plural))?,
    };
    Ok(objects
        .into_iter()
        .filter(is_held)
        .map(|object| (api.clone(), object))
        .collect())
}
