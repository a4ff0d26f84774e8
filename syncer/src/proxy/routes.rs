//! Which of the two API servers answers a call.

use kubeveil_controller::Key;
use kubeveil_proxy::{Audited, Call, Identity, Permit, Response, Route, Router, Status, Upstream};
use kubeveil_translate::{ApiRequest, Resource, Verb};
use tokio::sync::watch;

use super::{
    Settings,
    access::Access,
    callers::{Caller, Proofs},
    stale_watches::StaleWatches,
    streams::{self, Streams},
};
use crate::{Names, metrics};

pub(crate) struct Routes {
    pub(super) names: Names,
    pub(super) virtual_server: Upstream,
    pub(super) access: Access,
    pub(super) streams: Streams,

    pub(super) stale_watches: StaleWatches,
    pub(super) proofs: Proofs,
    pub(super) settings: watch::Receiver<Settings>,
}

impl Router<Option<Caller>> for Routes {
    /// The virtual API server has flow control of its own. What goes to the host would bypass that.
    fn admit(&self, caller: &Option<Caller>, request: &ApiRequest) -> Result<Permit, Status> {
        let Some(caller) = caller else {
            return Ok(Permit::default());
        };
        let permit = if request.resource().is_some_and(reaches_host) {
            self.settings.borrow().host_calls.admit(request)?
        } else {
            Permit::default()
        };
        if request.verb != Verb::Watch && !request.resource().is_some_and(Resource::is_opaque) {
            return Ok(permit);
        }
        // A watch or a stream must not outlive the credential that opened it.
        Ok(permit.until(self.proofs.clone().ended(caller.proof.clone())))
    }

    async fn route(&self, caller: Option<Caller>, call: Call) -> Result<Response, Status> {
        let stream = call
            .request
            .resource()
            .filter(|resource| resource.is_opaque());
        let Some(Caller { user, .. }) = caller else {
            if stream.is_some() {
                return Err(Status::unauthorized("Unauthorized"));
            }
            return Route::new(&self.virtual_server, &Identity::anonymous())
                .forward(&call)
                .await;
        };

        if let Some(resource) = stream {
            self.access.authorize(&user, &call.request).await?;
            self.access.admit(&user, &call.request).await?;
            return self.streams.forward(resource, &call).await;
        }

        if let Some(expired) = self.stale_watches.refusal(&call.request).await {
            return Ok(expired);
        }
        let identity = Identity::impersonate(&user)?;
        Route::new(&self.virtual_server, &identity)
            .forward(&call)
            .await
    }

    fn describe(&self, caller: &Option<Caller>, request: &ApiRequest) -> Audited {
        let mut audited = Audited::default();
        audited.tenant = Some(self.names.cluster.clone());
        match caller {
            Some(Caller { user, .. }) => {
                audited.user = Some(user.name.clone());
                audited.groups = user.groups.clone();
            }
            None => audited.user = Some("system:anonymous".into()),
        }

        if let Some(key) = request
            .resource()
            .filter(|resource| resource.is_opaque())
            .and_then(streams::object)
        {
            let Key { namespace, name } = self.names.host_key(&key);
            audited.host_namespace = Some(namespace);
            audited.host_name = Some(name);
        }
        audited
    }
}

/// Metrics get there by way of the virtual API server.
fn reaches_host(resource: &Resource) -> bool {
    resource.is_opaque() || resource.group == metrics::GROUP
}
