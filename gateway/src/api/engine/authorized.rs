//! What the engine can do once it holds a permission.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use http::header::ACCEPT;
use kubeveil_proxy::{Call, Identity, Response, Route, Status};
use kubeveil_translate::{ApiRequest, BodyFormat, Query, Translator, Verb};
use kubeveil_view::{Share, Viewer};
use tokio::sync::OwnedSemaphorePermit;

use crate::api::permission::Permission;
use crate::api::services::Services;
use crate::api::throttles::Throttles;
use crate::kinds::Context;

pub(super) struct Authorized {
    permission: Permission,
    services: Arc<Services>,
    throttles: Arc<Throttles>,
}

impl Authorized {
    pub(super) fn new(
        permission: Permission,
        services: Arc<Services>,
        throttles: Arc<Throttles>,
    ) -> Self {
        Self {
            permission,
            services,
            throttles,
        }
    }

    /// With the gateway's rights, and in the host's names.
    pub(super) fn as_gateway(&self) -> Route<'_> {
        Route::new(&self.services.upstream, self.permission.gateway_identity())
    }

    /// With the gateway's rights, and under the tenant's names.
    pub(super) fn for_tenant(&self) -> Route<'_> {
        self.as_gateway().translated(self.translator())
    }

    /// A list or watch, with paging and in every form.
    pub(super) async fn read(
        self: &Arc<Self>,
        call: &Call,
        share: Share,
    ) -> Result<Response, Status> {
        self.services
            .view
            .read_share(self.clone(), call, share)
            .await
    }

    pub(super) fn context(&self) -> Context {
        let caller = self.permission.caller();
        Context {
            tenant: caller.tenant.clone(),
            schema: caller.schema.clone(),
            translator: caller.translator.clone(),
            directory: self.services.directory.clone(),
            provisioner: self.services.provisioner.clone(),
        }
    }
}

impl Viewer for Authorized {
    fn translator(&self) -> &Translator {
        &self.permission.caller().translator
    }

    fn identity(&self) -> &Identity {
        self.permission.caller().identity()
    }

    fn allows(&self, request: &ApiRequest) -> bool {
        self.permission.covers(request)
    }

    fn overseer(&self) -> &Identity {
        self.permission.gateway_identity()
    }

    fn incarnation(&self) -> &str {
        &self.permission.caller().tenant.uid
    }

    fn admit_unshared_watch(&self) -> Result<Option<OwnedSemaphorePermit>, Status> {
        let tenant = &self.permission.caller().tenant.name;
        self.throttles
            .admit_unshared_watch(tenant.as_str())
            .map(Some)
    }
}

/// A plain get of the object with this name, in the collection that `call` is about.
pub(super) fn get_of(call: &Call, name: &str) -> Call {
    let mut get = call.clone();
    get.request.verb = Verb::Get;
    get.request.query = Query::default();
    get.set_body(BodyFormat::Json, Bytes::new());
    // Without `Accept`, the answer is the whole object and never a Table.
    get.headers.remove(ACCEPT);
    if let Some(resource) = get.request.resource_mut() {
        resource.name = Some(name.to_owned());
        resource.subresource = None;
    }
    get
}

pub(super) fn unless_missing<T>(result: Result<T, Status>) -> Result<Option<T>, Status> {
    match result {
        Err(status) if status.code() == StatusCode::NOT_FOUND => Ok(None),
        found => found.map(Some),
    }
}

pub(in crate::api) fn is_dry_run(call: &Call) -> bool {
    call.request.query.get("dryRun").is_some()
}
