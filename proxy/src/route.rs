//! Sends a call upstream, and maps its names on the way there and back.

use bytes::Bytes;
use http::{HeaderValue, Method};
use kubeveil_translate::{
    ApiRequest, BodyFormat, Error as TranslateError, Layout, Translator, Verb,
};
use serde::de::DeserializeOwned;

use crate::accept::{Accept, JSON, PROTOBUF};
use crate::rewrite::{Rewriter, Rewritten};
use crate::stream_budget::assemble_in_turn;
use crate::upstream::{ConnectionType, Headers, Outgoing};
use crate::{Call, Identity, Response, Status, Upstream, call, headers};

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
        Self {
            upstream,
            identity,
            translator: None,
        }
    }

    /// Maps names in the request and the response. What cannot be mapped is not passed on.
    ///
    /// This is a view, not a boundary: a request that names no namespace goes as it is, and it is
    /// the identity's rights on the upstream that must confine it.
    #[must_use]
    pub fn translated(self, translator: &'a Translator) -> Self {
        Self {
            translator: Some(translator),
            ..self
        }
    }

    /// Sends the call. An answer from the upstream is `Ok`, whatever its status code.
    pub async fn forward(&self, call: &Call) -> Result<Response, Status> {
        let Some(translator) = self.translator else {
            return self
                .send(
                    call,
                    &call.request,
                    Headers::of(&call.headers),
                    call.body.clone(),
                )
                .await;
        };

        let host_request = translator.url_to_host(&call.request)?;
        let mut headers = Headers::of(&call.headers);
        let mut body = call.body.clone();
        let mut layout = None;
        if call.request.resource().is_some() && !call::is_opaque(&call.request) {
            let accept = Accept::of(&call.headers);
            layout = Some(Layout::of(&call.request, accept.has_table()));
            // A protobuf list that is too large to hold is asked for again as JSON. A delete cannot
            // be repeated, so it asks for JSON from the start.
            let keep_protobuf = call.request.verb != Verb::DeleteCollection || !accept.allows(JSON);
            headers.accept = Some(accept.for_upstream(keep_protobuf)?);
            if !body.is_empty() {
                let (format, rewritten) = self.body_to_host(translator, call, body).await?;
                headers.content_type = Some(HeaderValue::from_static(format.media_type()));
                body = rewritten;
            }
        }

        let rewriter = Rewriter {
            translator,
            call,
            host_request: &host_request,
            layout,
        };

        match rewriter
            .response(self.send(call, &host_request, headers, body).await?)
            .await?
        {
            Rewritten::Done(response) => Ok(response),
            Rewritten::TooLargeToHold(refusal) => {
                Box::pin(self.forward_for_json(call, refusal)).await
            }
        }
    }

    /// Sends the call, and reads a successful answer as JSON.
    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Status> {
        let mut call = call.clone();
        call.accept_only_json()?;
        Status::check(self.forward(&call).await?)
            .await?
            .into_body()
            .json()
            .await
    }

    async fn body_to_host(
        &self,
        translator: &Translator,
        call: &Call,
        body: Bytes,
    ) -> Result<(BodyFormat, Bytes), Status> {
        let format = call.body_format()?;
        // The rare paths are boxed, so that the future of an ordinary call stays small.
        let translated = if call.has_slow_body(format) {
            Box::pin(body_to_host_slowly(translator, call, format)).await?
        } else {
            translator.body_to_host(&call.request, format, body)
        };

        match translated {
            Err(TranslateError::PartialReference) => {
                let patch = Box::pin(self.with_whole_references(translator, call)).await?;
                Ok(translator.body_to_host(&call.request, format, patch)?)
            }
            translated => Ok(translated?),
        }
    }

    /// Repeats a read whose protobuf answer was too large to hold, if the client takes JSON.
    async fn forward_for_json(&self, call: &Call, refusal: Status) -> Result<Response, Status> {
        if call.method() != Method::GET || !Accept::of(&call.headers).allows(JSON) {
            return Err(refusal);
        }
        let mut call = call.clone();
        call.accept_only_json()?;
        self.forward(&call).await
    }

    /// The call's merge patch, with each half-given reference completed from the stored object.
    ///
    /// The object is read by a dry run of an empty patch, which anyone who may patch it can send. A
    /// get might be forbidden to them.
    async fn with_whole_references(
        &self,
        translator: &Translator,
        call: &Call,
    ) -> Result<Bytes, Status> {
        let mut trial = call.clone();
        trial.request.query.set("dryRun", "All");
        trial.set_body(call.body_format()?, Bytes::from_static(b"{}"));
        trial.accept_only_json()?;
        let stored = Status::check(self.forward(&trial).await?)
            .await?
            .into_body()
            .bytes()
            .await?;
        Ok(translator.complete_references(&call.request, &call.body, &stored)?)
    }

    async fn send(
        &self,
        call: &Call,
        request: &ApiRequest,
        headers: Headers<'_>,
        body: Bytes,
    ) -> Result<Response, Status> {
        request.check_names()?;
        let connection_type = match request.verb {
            _ if call.is_upgrade() || call::is_for_a_pod(request) => ConnectionType::Dedicated,
            Verb::Watch => ConnectionType::Multiplexed,
            Verb::Get if request.query.flag("follow") => ConnectionType::Multiplexed,
            _ => ConnectionType::Pooled,
        };

        let streamed_body = call.take_opaque_body().transpose()?;
        let outgoing = Outgoing {
            method: call.method(),
            url: request.url(),
            headers,
            body,
            streamed_body,
            connection_type,
        };

        let response = self.upstream.send(outgoing, self.identity).await?;
        if request.verb != Verb::Watch || !response.status().is_success() {
            return Ok(response);
        }
        let is_protobuf = headers::media_type(response.headers()) == PROTOBUF;
        Ok(response.map(|body| assemble_in_turn(body, is_protobuf, call.budget.clone())))
    }
}

/// Rewrites a large body on the threads for long work, and charges the result to its caller.
async fn body_to_host_slowly(
    translator: &Translator,
    call: &Call,
    format: BodyFormat,
) -> Result<Result<(BodyFormat, Bytes), TranslateError>, Status> {
    let translator = translator.clone();
    let request = call.request.clone();
    let body = call.body.clone();
    let budget = call.budget.clone();
    let job = move || {
        let (format, rewritten) = translator.body_to_host(&request, format, body)?;
        Ok((format, budget.overdraw(rewritten.len()).attach(rewritten)))
    };
    call.budget.check_overdraft()?;
    let outcome = call.budget.work(job).await?;
    call.budget.check_overdraft().map(|()| outcome)
}
