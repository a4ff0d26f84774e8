//! Reads an admitted request into a [`Call`].

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::request::Parts;
use kubeveil_translate::ApiRequest;
use tokio::time::timeout;

use crate::{Body, Budget, Call, Limits, Status, call, headers};

/// A body is held as it came, and once more as it is rewritten.
const COPIES: usize = 2;

/// Reads the body whole, unless it is for a pod's own server, which gets it as a stream.
pub(crate) async fn read_call(
    request: ApiRequest,
    head: &Parts,
    body: Body,
    limits: &Limits,
    budget: &Budget,
) -> Result<Call, Status> {
    let is_for_a_pod = call::is_for_a_pod(&request);
    let mut call = Call {
        request,
        method: head.method.clone(),
        headers: headers::forwardable(&head.headers, is_for_a_pod),
        body: Bytes::new(),
        opaque_body: None,
        budget: budget.clone(),
    };

    if body.whole().is_some_and(Bytes::is_empty) {
        return Ok(call);
    }
    if is_for_a_pod {
        call.opaque_body = Some(Arc::new(Mutex::new(Some(body))));
        return Ok(call);
    }

    if let Some(encoding) = head.headers.get(CONTENT_ENCODING)
        && encoding != "identity"
    {
        return Err(Status::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "a request's body cannot be compressed",
        ));
    }

    let announced = head
        .headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    let reading = read_body(body, announced.unwrap_or(0), limits.max_body_bytes, budget);
    let too_slow = |_| {
        Status::new(
            StatusCode::REQUEST_TIMEOUT,
            "timed out waiting for the request's body",
        )
    };

    call.body = timeout(limits.body_timeout, reading)
        .await
        .map_err(too_slow)??;
    Ok(call)
}

/// Room for all that is announced is taken first, so that many uploads do not each get a part and
/// all fail.
async fn read_body(
    mut body: Body,
    announced: usize,
    limit: usize,
    budget: &Budget,
) -> Result<Bytes, Status> {
    let announced = announced.min(limit);
    let mut charge = budget.charge(announced * COPIES)?;
    let mut whole = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        let length = whole.len() + chunk.len();
        if length > limit {
            let message = format!("Request entity too large: limit is {limit}");
            return Err(Status::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        charge.grow_to(length * COPIES)?;
        whole.reserve(announced.saturating_sub(whole.len()));
        whole.extend_from_slice(&chunk);
    }
    Ok(charge.attach(whole.into()))
}
