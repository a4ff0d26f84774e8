use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use kubeveil_translate::{ApiRequest, Layout, Translator, Verb};
use serde::de::DeserializeOwned;

use crate::accept::{Accept, JSON};
use crate::rewrite::{Rewriter, Rewritten};
use crate::upstream::{Lane, Outgoing};
use crate::{Call, Identity, Response, Status, Upstream, call};

/// Where a call goes, as whom, and under which names.
#[derive(Debug, Clone, Copy)]
pub struct Route<'a> {
    upstream: &'a Upstream,
    identity: &'a Identity,
    translator: Option<&'a Translator>,
}

impl<'a> Route<'a> {
    /// A route that changes no names.
    pub fn new(upstream: &'a Upstream, identity: &'a Identity) -> Self {
        Self { upstream, identity, translator: None }
    }

    /// Maps names in the request and the response. What cannot be mapped is not passed on.
    ///
    /// This is a view, not a boundary: a request that names no namespace goes as it is, and it is the
    /// identity's rights on the upstream that must confine it.
    #[must_use]
    pub fn translated(self, translator: &'a Translator) -> Self {
        Self { translator: Some(translator), ..self }
    }

    /// Sends the call. An answer from the upstream is `Ok`, whatever its status code.
    pub async fn forward(&self, call: &Call) -> Result<Response, Status> {
        let Some(translator) = self.translator else {
            return self.send(call, &call.request, call.headers.clone(), call.body.clone()).await;
        };
        let host_request = translator.url_to_host(&call.request)?;
        let (mut headers, mut body) = (call.headers.clone(), call.body.clone());
        let mut layout = None;
        if call.request.resource().is_some() && !call::is_opaque(&call.request) {
            let accept = Accept::of(&call.headers);
            layout = Some(Layout::of(&call.request, accept.has_table()));
            // A protobuf list that is too large to hold is asked for again, which a delete cannot be.
            let keep_protobuf = call.request.verb != Verb::DeleteCollection || !accept.allows(JSON);
            headers.insert(ACCEPT, accept.for_upstream(keep_protobuf)?);
            if !body.is_empty() {
                let (format, rewritten) =
                    translator.body_to_host(&call.request, call.body_format()?, body)?;
                headers.insert(CONTENT_TYPE, HeaderValue::from_static(format.media_type()));
                body = rewritten;
            }
        }
        let rewriter =
            Rewriter { translator, upstream: self.upstream, call, host_request: &host_request, layout };
        match rewriter.response(self.send(call, &host_request, headers, body).await?).await? {
            Rewritten::Done(response) => Ok(response),
            Rewritten::TooLargeToHold => Box::pin(self.forward_for_json(call)).await,
        }
    }

    /// Sends the call, and reads a successful answer as JSON.
    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Status> {
        let mut call = call.clone();
        call.accept_only_json()?;
        Status::check(self.forward(&call).await?).await?.into_body().json().await
    }

    async fn forward_for_json(&self, call: &Call) -> Result<Response, Status> {
        if call.method() != Method::GET || !Accept::of(&call.headers).allows(JSON) {
            let message =
                "the protobuf response is too large to translate; accept JSON as well, or set a limit";
            return Err(Status::new(StatusCode::INSUFFICIENT_STORAGE, message));
        }
        let mut call = call.clone();
        call.accept_only_json()?;
        self.forward(&call).await
    }

    async fn send(
        &self,
        call: &Call,
        request: &ApiRequest,
        headers: HeaderMap,
        body: bytes::Bytes,
    ) -> Result<Response, Status> {
        request.check_names()?;
        let lane = match request.verb {
            _ if call.is_upgrade() || call::is_for_a_pod(request) => Lane::Dedicated,
            Verb::Watch => Lane::Streams,
            Verb::Get if request.query.flag("follow") => Lane::Streams,
            _ => Lane::Calls,
        };
        let streamed_body = call.take_opaque_body().transpose()?;
        let outgoing =
            Outgoing { method: call.method(), url: request.url(), headers, body, streamed_body, lane };
        self.upstream.send(outgoing, self.identity).await
    }
}
