//! [`View`], which routes each call to a list, a watch or the host.

use std::fmt;
use std::sync::Arc;

use http::StatusCode;
use kubeveil_proxy::{Call, Response, Status, Upstream};
use kubeveil_translate::{Resource, Verb};

use crate::discovery::{discover, fits_in_a_path};
use crate::encoding::ask_for_protobuf;
use crate::error::Error;
use crate::filter::Filter;
use crate::host_sizes::HostSizes;
use crate::list::{self, Sealer};
use crate::session::Session;
use crate::share::Share;
use crate::viewer::Viewer;
use crate::watch::{self, Hub};
use crate::{missing, refusals};

/// Serves any number of [`Viewer`]s from one API server. Clones share their state.
#[derive(Clone)]
pub struct View {
    upstream: Upstream,
    sealer: Sealer,
    host_sizes: HostSizes,
    hub: Option<Arc<Hub>>,
}

impl View {
    /// A view whose continue tokens work only in this process.
    pub fn new(upstream: Upstream) -> Result<Self, Error> {
        Ok(Self::with_token_key(upstream, list::random_key()?))
    }

    /// A view whose continue tokens work in every replica that has the same secret key.
    pub fn with_token_key(upstream: Upstream, key: [u8; 32]) -> Self {
        Self {
            upstream,
            sealer: Sealer::new(key),
            host_sizes: HostSizes::default(),
            hub: None,
        }
    }

    /// Lets watches with no selector share one watch of the host for each resource.
    ///
    /// `owner_of` takes a host namespace, and gives the same text for all namespaces of one set. It
    /// only sorts the events: each viewer's name map still decides what is shown.
    #[must_use]
    pub fn sharing_watches(self, owner_of: fn(&str) -> Option<&str>) -> Self {
        self.sharing_watches_by(move |namespace| owner_of(namespace).map(String::from))
    }

    /// Like [`sharing_watches`](Self::sharing_watches), where a name alone does not tell its set.
    /// When a namespace changes sets, [end their watches](crate::end_watch) with 410.
    #[must_use]
    pub fn sharing_watches_by(
        self,
        owner_of: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            hub: Some(Arc::new(Hub::new(Arc::new(owner_of)))),
            ..self
        }
    }

    /// Answers any call. What needs no view is forwarded as the client, under its names.
    ///
    /// To tell a list of all namespaces from one of a cluster-scoped resource, this asks the host's
    /// discovery each time. A router that knows can call the other methods instead.
    pub async fn serve(&self, viewer: Arc<dyn Viewer>, call: &Call) -> Result<Response, Status> {
        let session = self.session(viewer.clone());
        let translator = viewer.translator();
        let is_collection_read = matches!(call.request.verb, Verb::List | Verb::Watch);
        match call
            .request
            .resource()
            .filter(|resource| resource.namespace.is_none())
        {
            Some(resource) if resource.is("", "namespaces") && is_collection_read => {
                self.read_share(viewer.clone(), call, Share::namespaces(translator))
                    .await
            }
            Some(resource)
                if resource.is("", "namespaces")
                    && call.request.verb == Verb::Get
                    && viewer.allows(&call.request) =>
            {
                session
                    .as_overseer()
                    .translated(translator)
                    .forward(call)
                    .await
            }
            Some(resource) if is_collection_read && is_namespaced(&session, resource).await? => {
                self.read_all_namespaces(viewer, call).await
            }
            _ => forward(&session, call).await,
        }
    }

    /// A list or watch of a namespaced resource that names no namespace.
    pub async fn read_all_namespaces(
        &self,
        viewer: Arc<dyn Viewer>,
        call: &Call,
    ) -> Result<Response, Status> {
        check_read(&*viewer, call)?;
        let filter = Filter::InNamespaces(viewer.translator().clone());
        let session = self.session(viewer);

        // A selector for one namespace makes it a call within that namespace.
        let selected = call.request.selected("metadata.namespace");
        let Some(namespace) = selected.filter(|name| fits_in_a_path(name)) else {
            return self.read(session, call, filter).await;
        };
        let mut call = call.clone();
        if let Some(resource) = call.request.resource_mut() {
            resource.namespace = Some(namespace);
        }
        forward(&session, &call).await
    }

    /// A list or watch of a cluster-scoped resource, of which the client sees only `share`.
    pub async fn read_share(
        &self,
        viewer: Arc<dyn Viewer>,
        call: &Call,
        share: Share,
    ) -> Result<Response, Status> {
        check_read(&*viewer, call)?;
        self.read(self.session(viewer), call, Filter::Share(share))
            .await
    }

    /// Takes the host's 403 to a call within one namespace, and gives what a real cluster would.
    ///
    /// Where the namespace does not exist, that is 404, an empty list, or a watch that waits. Where
    /// it is new, the call is sent again until its bindings are there. If the viewer is not
    /// [allowed](Viewer::allows) the call, the refusal stands.
    pub async fn reconsider(
        &self,
        viewer: Arc<dyn Viewer>,
        call: &Call,
        refusal: Response,
    ) -> Result<Response, Status> {
        missing::reconsider(&self.session(viewer), call, refusal).await
    }

    async fn read(
        &self,
        session: Session,
        call: &Call,
        filter: Filter,
    ) -> Result<Response, Status> {
        let mut host_call = call.clone();
        host_call.accept_only_json()?;
        // A Table has no protobuf, and a share may have to be converted as JSON.
        if call.prefers_protobuf() && !call.accepts_table() && filter.is_namespaced() {
            ask_for_protobuf(&mut host_call)?;
        }
        host_call.request = session.viewer.translator().url_to_host(&call.request)?;
        filter.prepare(&mut host_call.request.query);
        if call.request.verb == Verb::Watch {
            watch::serve(session, self.hub.as_ref(), host_call, filter).await
        } else {
            list::serve(session, &self.sealer, host_call, filter).await
        }
    }

    fn session(&self, viewer: Arc<dyn Viewer>) -> Session {
        Session {
            upstream: self.upstream.clone(),
            viewer,
            host_sizes: self.host_sizes.clone(),
        }
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").finish_non_exhaustive()
    }
}

fn check_read(viewer: &dyn Viewer, call: &Call) -> Result<(), Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let verb = call.request.verb;
    if !matches!(verb, Verb::List | Verb::Watch) {
        return Err(refusals::no_such_method());
    }
    if !viewer.allows(&call.request) {
        let why = format!("you cannot {} them at the cluster scope", verb.as_str());
        return Err(refusals::forbidden(resource, &why));
    }
    Ok(())
}

async fn forward(session: &Session, call: &Call) -> Result<Response, Status> {
    let route = session.as_client().translated(session.viewer.translator());
    let response = route.forward(call).await?;
    if response.status() == StatusCode::FORBIDDEN {
        return missing::reconsider(session, call, response).await;
    }
    Ok(response)
}

/// False for a resource that the host does not have, so that the host gets to say so.
async fn is_namespaced(session: &Session, resource: &Resource) -> Result<bool, Status> {
    let listed = discover(session.as_client(), resource).await?;
    Ok(listed.is_some_and(|listed| listed["namespaced"] == true))
}
