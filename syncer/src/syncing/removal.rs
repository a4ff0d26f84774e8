//! Removes what a module has left behind. No hook is asked, so a failing one cannot prevent that.

use std::time::Duration;

use kubeveil_controller::{Api, Json, Key, Resource, Scope};
use kubeveil_program::Deletion;
use serde_json::Value;

use crate::{
    Error,
    context::Context,
    error::Doing,
    kinds::{ManagedObjects, custom, imports},
    names::markers,
    resources::{CLAIMS, PODS, SECRETS},
};

const DELETION_LIMIT: Duration = Duration::from_secs(60);
const STRAGGLER_PAUSE: Duration = Duration::from_secs(1);

/// Deletes what a module manages, and waits until it is gone.
pub(super) async fn remove(
    context: &Context,
    module: &str,
    managed: &[ManagedObjects],
) -> Result<(), Error> {
    remove_once(context, module, managed).await?;

    // A create that was dropped on its way may still reach the API server.
    tokio::time::sleep(STRAGGLER_PAUSE).await;
    remove_once(context, module, managed).await
}

async fn remove_once(
    context: &Context,
    module: &str,
    managed: &[ManagedObjects],
) -> Result<(), Error> {
    for objects in managed {
        let mut search = Search {
            context,
            module,
            deletion: Deletion::default(),
        };
        search.find(objects).await?;

        let progress = |remaining: &_| tracing::info!(module, "waiting for {remaining}");
        search
            .deletion
            .run(DELETION_LIMIT, progress)
            .await
            .doing("clean up")?;
    }
    Ok(())
}

/// Gathers objects for one deletion.
struct Search<'a> {
    context: &'a Context,
    module: &'a str,
    deletion: Deletion,
}

impl Search<'_> {
    async fn find(&mut self, objects: &ManagedObjects) -> Result<(), Error> {
        let names = &self.context.names;
        match objects {
            ManagedObjects::Copies(resource) => {
                self.on_host(resource, |copy| names.origin(resource, copy).is_some())
                    .await
            }
            ManagedObjects::Tokens => {
                self.on_host(&SECRETS, |secret| names.is_token_secret(secret))
                    .await
            }
            ManagedObjects::Returned => {
                let label = markers::RETURNED_BY;
                let value = custom::returner(self.module);
                self.on_host(&SECRETS, |secret| secret.label(label) == value)
                    .await?;
                self.inside(&SECRETS, format!("{label}={value}")).await
            }
            ManagedObjects::Imported(resource) => {
                self.inside(resource, imports::selector(self.module)).await
            }
            ManagedObjects::Mirrors(resource) => {
                self.inside(resource, format!("{}=true", markers::MIRROR))
                    .await
            }
        }
    }

    async fn on_host(
        &mut self,
        resource: &Resource,
        is_managed: impl Fn(&Value) -> bool,
    ) -> Result<(), Error> {
        let Context { host, names, .. } = self.context;
        let mut objects = or_none_left(resource, host.list_copies(names, resource).await)?;
        objects.retain(is_managed);
        self.add(&host.api(resource), &objects);
        Ok(())
    }

    async fn inside(&mut self, resource: &Resource, selector: String) -> Result<(), Error> {
        let api = self.context.virtual_cluster.api(resource);
        let listed = api
            .list_in(&Scope::namespace("").with_labels(selector))
            .await;
        self.add(&api, &or_none_left(resource, listed)?);
        Ok(())
    }

    fn add(&mut self, api: &Api, objects: &[Value]) {
        let resource = api.resource();
        for object in objects {
            // These take data or running work with them, so the log names each.
            if [CLAIMS, PODS].contains(resource) && !object.is_terminating() {
                let key = Key::of(object);
                tracing::info!(
                    module = self.module,
                    "deleting the host's {} {key}",
                    resource.kind
                );
            }
            self.deletion.add(api, object);
        }
    }
}

/// A 404 means that the resource's definition is gone, and all its objects with it.
fn or_none_left(
    resource: &Resource,
    listed: Result<Vec<Value>, kubeveil_controller::Error>,
) -> Result<Vec<Value>, Error> {
    match listed {
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        listed => listed.doing(format!("list the {} to clean up", resource.plural)),
    }
}
