//! One log line for each request: who did what, under which names.

use std::net::SocketAddr;

use http::request::Parts;
use http::{HeaderMap, StatusCode};
use kubeveil_translate::{ApiRequest, Resource, Verb};
use tokio::time::Instant;

use crate::{Peer, headers};

/// What nginx logs for a client that left before its answer. The request may have taken effect all
/// the same.
const CLIENT_LEFT: u16 = 499;
/// The longest text in a line, which is longer than any real name. Even a caller with no credential
/// chooses these texts, and must not be able to flood the log.
const MOST_BYTES: usize = 512;

/// What only a [`Router`](crate::Router) knows of a request, for the audit log. What is `None` is
/// left out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audited {
    /// The caller's tenant, or virtual cluster.
    pub tenant: Option<String>,
    /// The caller's name.
    pub user: Option<String>,
    /// The caller's groups.
    pub groups: Vec<String>,
    /// The host's name for the namespace that the request names.
    pub host_namespace: Option<String>,
    /// The host's name for the object that the request names.
    pub host_name: Option<String>,
}

/// A line that is written when it is dropped, so that no way of ending a request gets past it.
pub(crate) struct Entry {
    started: Instant,
    source: Option<SocketAddr>,
    trace_id: Option<String>,
    verb: Option<Verb>,
    resource: Option<Resource>,
    /// Only where there is no resource: after `proxy` comes a pod's own path, which may hold
    /// anything.
    path: Option<String>,
    caller: Audited,
    impersonator: Option<String>,
    code: u16,
}

impl Entry {
    pub(crate) fn new(
        peer: Option<&Peer>,
        head: &Parts,
        request: Option<&ApiRequest>,
    ) -> Box<Self> {
        let resource = request.and_then(ApiRequest::resource).cloned();
        Box::new(Self {
            started: Instant::now(),
            source: peer.map(Peer::address),
            trace_id: trace_id(&head.headers).map(str::to_owned),
            verb: request.map(|request| request.verb),
            path: resource.is_none().then(|| head.uri.path().to_owned()),
            resource,
            caller: Audited::default(),
            impersonator: None,
            code: CLIENT_LEFT,
        })
    }

    /// When this is called twice, the first caller is impersonating the second.
    pub(crate) fn name_caller(&mut self, caller: Audited) {
        self.impersonator = std::mem::replace(&mut self.caller, caller).user;
    }

    pub(crate) fn answered(mut self: Box<Self>, code: StatusCode) {
        self.code = code.as_u16();
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let caller = &self.caller;
        let resource = self.resource.as_ref();
        let groups = Some(caller.groups.join(",")).filter(|groups| !groups.is_empty());
        let group = resource.map(|resource| &resource.group);
        tracing::info!(
            target: "kubeveil::audit",
            tenant = caller.tenant,
            user = clipped(caller.user.as_ref()),
            groups = clipped(groups.as_ref()),
            impersonator = clipped(self.impersonator.as_ref()),
            verb = self.verb.map_or("invalid", Verb::as_str),
            api_group = clipped(group.filter(|group| !group.is_empty())),
            resource = clipped(resource.map(|resource| &resource.plural)),
            subresource = clipped(resource.and_then(|resource| resource.subresource.as_ref())),
            namespace = clipped(resource.and_then(|resource| resource.namespace.as_ref())),
            name = clipped(resource.and_then(|resource| resource.name.as_ref())),
            host_namespace = clipped(caller.host_namespace.as_ref()),
            host_name = clipped(caller.host_name.as_ref()),
            path = clipped(self.path.as_ref()),
            code = self.code,
            micros = self.started.elapsed().as_micros() as u64,
            source = self.source.map(tracing::field::display),
            trace_id = self.trace_id,
            "request"
        );
    }
}

/// Says so if the lines that were asked for would go nowhere.
pub(crate) fn warn_if_filtered() {
    if !tracing::enabled!(target: "kubeveil::audit", tracing::Level::INFO) {
        tracing::error!("the log level hides the audit log; add kubeveil::audit=info to it");
    }
}

fn clipped(text: Option<&String>) -> Option<&str> {
    text.map(|text| &text[..text.floor_char_boundary(MOST_BYTES)])
}

/// The trace ID in a W3C `traceparent` header, if it is well formed.
fn trace_id(headers: &HeaderMap) -> Option<&str> {
    let id = headers
        .get(headers::TRACE_PARENT)?
        .to_str()
        .ok()?
        .split('-')
        .nth(1)?;
    (id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(id)
}
