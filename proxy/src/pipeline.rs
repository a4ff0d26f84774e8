//! A request's way through the proxy.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use http::header::HeaderName;
use http::request::Parts;
use http::{HeaderMap, Method, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use kubeveil_translate::ApiRequest;
use tokio::time::{Instant, timeout};

use crate::deliver::{Delivery, Lifecycle};
use crate::intake::read_call;
use crate::{
    Authenticator, Body, Credentials, Limits, Ops, Peer, Response, Router, Status, audit, call,
};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
/// A pod's own server may keep a long poll waiting.
const POD_RESPONSE_TIMEOUT: Duration = Duration::from_secs(3600);

/// The proxy: a server through [`serve`](Self::serve), or a `tower` service. Cheap to clone.
///
/// As a service it needs a [`Peer`] in each request's extensions.
#[derive(Debug)]
pub struct Proxy<A, R> {
    handlers: Arc<Handlers<A, R>>,
    pub(crate) settings: Arc<Settings>,
}

/// The embedder's two parts, behind one reference count.
#[derive(Debug)]
struct Handlers<A, R> {
    authenticator: A,
    router: R,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    limits: Arc<ArcSwap<Limits>>,
    is_audited: bool,
    pub(crate) ops: Ops,
    pub(crate) lifecycle: Lifecycle,
}

impl Settings {
    pub(crate) fn limits(&self) -> Limits {
        Limits::clone(&self.limits.load())
    }
}

impl<A: Authenticator, R: Router<A::Caller>> Proxy<A, R> {
    /// A proxy with the default [`Limits`].
    pub fn new(authenticator: A, router: R) -> Self {
        Self {
            handlers: Arc::new(Handlers {
                authenticator,
                router,
            }),
            settings: Arc::default(),
        }
    }

    /// Sets the limits on connections and requests.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.settings).limits = Arc::new(ArcSwap::from_pointee(limits));
        self
    }

    /// Changes the limits of this proxy and its clones, for the connections and requests that start
    /// from now on.
    pub fn set_limits(&self, limits: Limits) {
        self.settings.limits.store(Arc::new(limits));
    }

    /// Logs each request, refused ones too, at the level `info` and with the target
    /// `kubeveil::audit`.
    ///
    /// [`Router::describe`] names the caller. A line never holds a query, a body or a credential.
    #[must_use]
    pub fn with_audit_log(mut self, is_on: bool) -> Self {
        if is_on {
            audit::warn_if_filtered();
        }
        Arc::make_mut(&mut self.settings).is_audited = is_on;
        self
    }

    /// Reports its metrics, and its shutdown, to `ops`.
    #[must_use]
    pub fn with_ops(mut self, ops: Ops) -> Self {
        Arc::make_mut(&mut self.settings).ops = ops;
        self
    }

    /// The one place where an error becomes a response.
    pub(crate) async fn respond(&self, peer: Option<&Peer>, head: Parts, body: Body) -> Response {
        let started = Instant::now();
        let method = head.method.clone();
        let url = head.uri.clone();
        let request = ApiRequest::parse(
            method.as_str(),
            url.path_and_query().map_or("", |url| url.as_str()),
        );
        let verb = request.as_ref().ok().map(|request| request.verb);
        let mut entry = self
            .settings
            .is_audited
            .then(|| audit::Entry::new(peer, &head, request.as_ref().ok()));
        let result = match (peer, request) {
            (Some(peer), Ok(request)) => {
                self.serve_request(peer, request, head, body, entry.as_deref_mut())
                    .await
            }
            (_, Err(error)) => Err(error.into()),
            (None, _) => Err(Status::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the request has no Peer in its extensions",
            )),
        };

        let metrics = self.settings.ops.metrics();
        let response = result.unwrap_or_else(|status| {
            log_failure(&method, &url, &status);
            metrics.count_refusal(&status);
            status.into_response()
        });

        tracing::debug!(
            %method,
            path = url.path(),
            code = response.status().as_u16(),
            elapsed = ?started.elapsed()
        );
        metrics.count(verb, response.status(), started.elapsed());
        if let Some(entry) = entry {
            entry.answered(response.status());
        }
        response
    }

    /// The stages, in their order: authenticate, admit, read the body, route, deliver.
    async fn serve_request(
        &self,
        peer: &Peer,
        request: ApiRequest,
        mut head: Parts,
        body: Body,
        entry: Option<&mut audit::Entry>,
    ) -> Result<Response, Status> {
        let router = &self.handlers.router;
        let limits = &self.settings.limits();
        let metrics = self.settings.ops.metrics();

        let caller = within(
            limits.response_timeout,
            "authentication",
            self.identify(peer, &request, &head.headers, entry),
        )
        .await?;

        // Before the body, so that only an admitted caller can make us hold one.
        let mut admission = router.admit(&caller, &request);
        if !router.is_anonymous(&caller) {
            peer.note_authenticated();
            admission = peer.count_connection(admission);
        }
        let permit = admission?.counted_as(metrics.stream(&request));

        let is_for_a_pod = call::is_for_a_pod(&request);
        let mut call = read_call(request, &head, body, limits, permit.budget())
            .await
            .inspect_err(|refusal| router.refused_body(&caller, refusal))?;
        if let Some(address) = peer.forwarded_for() {
            call.headers.insert(FORWARDED_FOR, address.clone());
        }
        let delivery = Delivery::plan(&mut head, &mut call)?;

        let time_limit = if is_for_a_pod {
            POD_RESPONSE_TIMEOUT
        } else {
            limits.response_timeout
        };

        let rewritten_bytes = router.rewrites(&call.request).then_some(call.body.len());
        within(time_limit, "the API server's response", async {
            let mut response = router.route(caller, call).await?;
            if let Some(sent) = rewritten_bytes {
                response = response.map(|body| metrics.count_rewritten(sent, body));
            }
            delivery
                .deliver(response, permit, &self.settings.lifecycle, time_limit)
                .await
        })
        .await
    }

    /// The caller, or the user whom the caller may impersonate. The audit log gets both.
    async fn identify(
        &self,
        peer: &Peer,
        request: &ApiRequest,
        headers: &HeaderMap,
        mut entry: Option<&mut audit::Entry>,
    ) -> Result<A::Caller, Status> {
        let Handlers {
            authenticator,
            router,
        } = &*self.handlers;
        let mut audited = |caller| {
            if let Some(entry) = &mut entry {
                entry.name_caller(router.describe(&caller, request));
            }
            caller
        };

        let credentials = Credentials::read(peer, request, headers)?;
        let caller = audited(authenticator.authenticate(&credentials).await?);
        let Some(target) = credentials.impersonation()? else {
            return Ok(caller);
        };
        // Boxed, so that the future of every other request need not have room for this one.
        let impersonation = Box::pin(authenticator.impersonate(caller, target));
        impersonation.await.map(audited)
    }
}

/// The query is left out, because that of an exec holds the command, and so maybe a password.
fn log_failure(method: &Method, url: &Uri, status: &Status) {
    if status.code().is_server_error() {
        tracing::warn!(%method, path = url.path(), cause = status.message(), "failed");
    } else {
        tracing::debug!(%method, path = url.path(), cause = status.message(), "refused");
    }
}

/// An `async fn` would hold `work` twice: as its argument, and within the timeout.
fn within<T>(
    limit: Duration,
    what: &'static str,
    work: impl Future<Output = Result<T, Status>>,
) -> impl Future<Output = Result<T, Status>> {
    let timed_out = move |_| {
        Status::new(
            StatusCode::GATEWAY_TIMEOUT,
            format!("timed out after {limit:?} waiting for {what}"),
        )
    };
    timeout(limit, work).map(move |outcome| outcome.map_err(timed_out)?)
}

pub(crate) fn request_body<B>(body: B) -> Body
where
    B: http_body::Body<Data = Bytes, Error: std::fmt::Display> + Send + 'static,
{
    if body.is_end_stream() {
        return Body::default();
    }
    let unreadable =
        |cause| Status::bad_request(format!("cannot read the request's body: {cause}"));
    Body::from_stream(body.into_data_stream().map_err(unreadable))
}

impl<A, R> Clone for Proxy<A, R> {
    fn clone(&self) -> Self {
        Self {
            handlers: Arc::clone(&self.handlers),
            settings: Arc::clone(&self.settings),
        }
    }
}

impl<A, R, B> tower::Service<Request<B>> for Proxy<A, R>
where
    A: Authenticator,
    R: Router<A::Caller>,
    B: http_body::Body<Data = Bytes, Error: std::fmt::Display> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let proxy = self.clone();
        let peer = head.extensions.remove::<Peer>();
        let body = request_body(body);
        Box::pin(async move { Ok(proxy.respond(peer.as_ref(), head, body).await) })
    }
}
