//! Failures in protobuf: those of the host, which are read, and ours, which end a watch.

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use kubeveil_proxy::{Response, Status};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Type, contents};
use crate::encoding::{Encoding, JSON};
use crate::error::unreadable;

#[derive(Deserialize, Serialize, Message)]
#[serde(default)]
struct Failure {
    #[prost(string, tag = "2")]
    status: String,
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(message, optional, tag = "5")]
    details: Option<Details>,
    #[prost(int32, tag = "6")]
    code: i32,
}

#[derive(Deserialize, Serialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    group: String,
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(message, repeated, tag = "4")]
    causes: Vec<Cause>,
    #[prost(int32, tag = "5")]
    #[serde(skip_serializing_if = "is_zero")]
    retry_after_seconds: i32,
}

#[derive(Deserialize, Serialize, Message)]
#[serde(default)]
struct Cause {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(string, tag = "3")]
    field: String,
}

/// [`Status::check`], for a call that may have been answered in protobuf.
pub(crate) async fn check(response: Response) -> Result<Response, Status> {
    if response.status().is_success() || Encoding::of_response(response.headers()) == Encoding::Json
    {
        return Status::check(response).await;
    }
    let (mut head, body) = response.into_parts();
    let failure = Failure::decode(contents(&body.bytes().await?)?).map_err(unreadable)?;
    let mut in_json = json!(failure);
    in_json["apiVersion"] = "v1".into();
    in_json["kind"] = "Status".into();
    head.headers
        .insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    let body = Bytes::from(in_json.to_string());
    Status::check(Response::from_parts(head, body.into())).await
}

pub(crate) fn error_event(status: &Status) -> serde_json::Result<Vec<u8>> {
    let failure: Failure = serde_json::from_value(serde_json::to_value(status)?)?;
    let of_status = Type {
        api_version: "v1".into(),
        kind: "Status".into(),
    };
    Ok(of_status.event("ERROR", failure.encode_to_vec().into()))
}

fn is_zero(number: &i32) -> bool {
    *number == 0
}
