//! A request as a router sees it.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use kubeveil_translate::{ApiRequest, BodyFormat, Resource, Verb};

use crate::accept::Accept;
use crate::lock::locked;
use crate::{Body, Budget, Status, headers};

/// An authenticated request, in virtual names, with its body read and its credentials removed.
///
/// To make several upstream requests of one call, clone it and change the clones.
#[derive(Clone)]
pub struct Call {
    /// What it asks for.
    pub request: ApiRequest,
    /// As the client sent it. It counts only where the verb cannot say.
    pub(crate) method: Method,
    /// The headers that go upstream.
    pub headers: HeaderMap,
    pub(crate) body: Bytes,
    /// The body of a call to a pod's own server, which can be of any size and be sent once.
    pub(crate) opaque_body: Option<Arc<Mutex<Option<Body>>>>,
    pub(crate) budget: Budget,
}

/// For the calls that no [`Throttle`](crate::Throttle) has admitted.
pub(crate) static COMMON_BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(512 << 20, None));
/// Rewriting a larger JSON or protobuf body, or reading a larger one as YAML, takes over a
/// millisecond.
const QUICK_BYTES: usize = 256 << 10;
const QUICK_YAML_BYTES: usize = 8 << 10;

impl Call {
    /// A call of the embedder's own, with no body, that accepts JSON.
    pub fn new(method: Method, url: &str) -> Result<Self, Status> {
        let request = ApiRequest::parse(method.as_str(), url)?;
        Ok(Self {
            request,
            method,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            opaque_body: None,
            budget: COMMON_BUDGET.clone(),
        })
    }

    /// What the caller may make us hold. A router charges it for whatever it keeps in memory
    /// itself.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The same call, no longer on its caller's budget, for a response that will serve others too.
    #[must_use]
    pub fn for_everyone(self) -> Self {
        Self {
            budget: COMMON_BUDGET.clone(),
            ..self
        }
    }

    /// Puts a call of the embedder's own into the trace of the call on whose behalf it is made.
    #[must_use]
    pub fn in_trace_of(mut self, cause: &Self) -> Self {
        for name in [headers::TRACE_PARENT, headers::TRACE_STATE] {
            for value in cause.headers.get_all(name) {
                self.headers.append(name, value.clone());
            }
        }
        self
    }

    /// Turns a YAML body into JSON, off the threads that serve if that may take long.
    pub async fn convert_yaml(&mut self) -> Result<(), Status> {
        let format = self.body_format()?;
        let body = self.body.clone();
        let (format, json) = if self.has_slow_body(format) {
            self.budget
                .work(move || format.without_yaml(body))
                .await??
        } else {
            format.without_yaml(body)?
        };
        self.set_body(format, json);
        Ok(())
    }

    /// Whether rewriting the body could hold up the other requests of a thread.
    pub(crate) fn has_slow_body(&self, format: BodyFormat) -> bool {
        // Aliases can make a short text a large document.
        let may_be_slow_yaml = || self.body.len() > QUICK_YAML_BYTES || self.body.contains(&b'&');
        self.body.len() > QUICK_BYTES
            || (matches!(format, BodyFormat::Yaml | BodyFormat::Apply) && may_be_slow_yaml())
    }

    /// The HTTP method, which follows the request's verb. A `HEAD` goes upstream as a `GET`, unless
    /// it is for a pod's own server.
    pub fn method(&self) -> Method {
        match self.request.verb {
            _ if is_for_a_pod(&self.request) => self.method.clone(),
            Verb::Get | Verb::List | Verb::Watch => Method::GET,
            Verb::Create => Method::POST,
            Verb::Update => Method::PUT,
            Verb::Patch => Method::PATCH,
            Verb::Delete | Verb::DeleteCollection => Method::DELETE,
        }
    }

    /// The body, as the client sent it. Empty for the `proxy` subresource, whose body streams.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The body's format, or 415.
    pub fn body_format(&self) -> Result<BodyFormat, Status> {
        let media_type = headers::media_type(&self.headers);
        let is_patch = self.request.verb == Verb::Patch;
        if media_type.is_empty() && !is_patch {
            return Ok(BodyFormat::Json);
        }

        let known = if is_patch {
            BodyFormat::PATCHES
        } else {
            BodyFormat::OBJECTS
        };

        let is_named = |format: &BodyFormat| format.media_type().eq_ignore_ascii_case(media_type);
        known
            .iter()
            .copied()
            .find(is_named)
            .ok_or_else(|| unknown_format(known))
    }

    /// Replaces the body.
    pub fn set_body(&mut self, format: BodyFormat, body: Bytes) {
        self.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static(format.media_type()));
        self.body = body;
    }

    /// Replaces the body with an object, as JSON.
    pub fn set_json(&mut self, object: &impl serde::Serialize) -> Result<(), Status> {
        let json =
            serde_json::to_vec(object).map_err(|cause| Status::bad_request(cause.to_string()))?;
        self.set_body(BodyFormat::Json, json.into());
        Ok(())
    }

    /// Whether the client would take a Table.
    pub fn accepts_table(&self) -> bool {
        Accept::of(&self.headers).has_table()
    }

    /// Whether protobuf is the client's first choice.
    pub fn prefers_protobuf(&self) -> bool {
        Accept::of(&self.headers).prefers(crate::accept::PROTOBUF)
    }

    /// Asks for JSON, so that the router can read the response. A Table stays a Table, and a client
    /// that wanted YAML still gets it.
    pub fn accept_only_json(&mut self) -> Result<(), Status> {
        let narrowed = Accept::of(&self.headers).for_upstream(false)?;
        self.headers.insert(ACCEPT, narrowed);
        Ok(())
    }

    pub(crate) fn is_upgrade(&self) -> bool {
        self.headers.contains_key(UPGRADE)
    }

    pub(crate) fn take_opaque_body(&self) -> Option<Result<Body, Status>> {
        let body = locked(self.opaque_body.as_ref()?).take();
        Some(body.ok_or_else(|| Status::bad_gateway("the request's body has been sent already")))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Call")
            .field("request", &self.request)
            .finish_non_exhaustive()
    }
}

pub(crate) fn is_opaque(request: &ApiRequest) -> bool {
    request.resource().is_some_and(Resource::is_opaque)
}

/// Whether a pod's own server answers the request.
pub(crate) fn is_for_a_pod(request: &ApiRequest) -> bool {
    request.resource().is_some_and(|resource| {
        resource.is_opaque() && resource.subresource.as_deref() == Some("proxy")
    })
}

/// In the API server's own words.
fn unknown_format(known: &[BodyFormat]) -> Status {
    let known: Vec<_> = known.iter().map(|format| format.media_type()).collect();
    let message = format!(
        "the body of the request was in an unknown format - accepted media types include: {}",
        known.join(", ")
    );
    Status::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
}
