//! Watches of a tenant that adopts or releases a namespace. The host has no event for the objects
//! that come or go by that, so the client gets 410, and lists again.

use futures_util::{FutureExt, stream};
use http::StatusCode;
use kubeveil_proxy::{Body, Response, Status};
use kubeveil_translate::{ApiRequest, Query, Verb};
use kubeveil_view::end_watch;

use super::caller::Caller;
use super::services::Services;
use crate::directory::{Directory, TenantEntry};
use crate::host::Outcome;
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::schema::Way;

/// The cluster-scoped resources whose share follows from the tenant's namespaces.
const FOLLOWING: [&str; 4] = ["csinodes", "namespaces", "nodes", "persistentvolumes"];

/// A watch whose objects an adoption or a release can change.
pub(super) struct ExposedWatch {
    directory: Directory,
    caller: Caller,
    /// `None` for a watch across the tenant.
    namespace: Option<String>,
    is_namespaced: bool,
}

impl ExposedWatch {
    /// `None` for most watches within a namespace: one that exists with the prefix never changes.
    pub(super) fn of(directory: &Directory, caller: &Caller, request: &ApiRequest) -> Option<Self> {
        let resource = request.resource().filter(|_| request.verb == Verb::Watch)?;
        let way = caller
            .schema
            .way(&resource.group, &resource.plural)
            .ok()??;
        let is_namespaced = matches!(way, Way::Forwarded | Way::Own);
        let is_exposed = match &resource.namespace {
            Some(name) => {
                let known = directory.namespace(&caller.tenant.names.host_namespace(name));
                known.is_none_or(|known| known.adopted.is_some())
            }
            None => {
                is_namespaced
                    || (way != Way::OwnInCluster && FOLLOWING.contains(&&*resource.plural))
            }
        };
        is_exposed.then(|| Self {
            directory: directory.clone(),
            caller: caller.clone(),
            namespace: resource.namespace.clone(),
            is_namespaced,
        })
    }

    /// The whole answer, for a watch that resumes from before the last change.
    pub(super) async fn refuse_if_old(
        &self,
        services: &Services,
        request: &ApiRequest,
    ) -> Result<Option<Response>, Status> {
        let oldest = self.caller.tenant.object().names_version();
        let version = request
            .query
            .get("resourceVersion")
            .and_then(|text| text.parse::<u64>().ok());
        let is_old = version.is_some_and(|version| (1..oldest).contains(&version));
        if !is_old || request.query.flag("sendInitialEvents") {
            return Ok(None);
        }

        // A resource that the host keeps in another etcd, as it may Events, has versions of its
        // own. They may never reach ours, and the client would list for ever.
        let mut list = self.caller.translator.url_to_host(request)?;
        list.verb = Verb::List;
        list.query = Query::default();
        if let Some(resource) = list.resource_mut() {
            resource.namespace = self.is_namespaced.then(|| SYSTEM_NAMESPACE.into());
            resource.name = None;
            resource.subresource = None;
        }
        let present = services
            .client
            .present_version(&list.url())
            .await
            .unless(404)?;
        if present < Some(oldest) {
            return Ok(None);
        }
        let no_events = Body::from_stream(stream::pending()).into_json_response();
        Ok(Some(end_watch(no_events, async { gone() })))
    }

    /// Ends the host's events with 410 once the namespaces have changed.
    pub(super) fn follow(self, response: Response) -> Response {
        end_watch(response, self.changed().map(|()| gone()))
    }

    async fn changed(self) {
        let name = &self.caller.tenant.name;
        let mut changes = self.directory.changes(name);
        while !self
            .directory
            .any_tenant(name.as_str())
            .is_some_and(|now| self.differs_in(&now))
        {
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    fn differs_in(&self, now: &TenantEntry) -> bool {
        let first = &self.caller.tenant;
        if let Some(name) = &self.namespace {
            return first.names.adopted().contains(name) != now.names.adopted().contains(name);
        }
        // The version is raised a moment after the change, for the lists of a replica that lagged.
        let is_raised = !now.object().is_renaming()
            && now.object().names_version() > first.object().names_version();
        is_raised || first.names.adopted() != now.names.adopted()
    }
}

fn gone() -> Status {
    let message = "the tenant's namespaces have changed; list again";
    Status::new(StatusCode::GONE, message).with_reason("Expired")
}
