//! The URL of a call, and sending it.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Api;
use crate::{Error, Key, depth};

pub(super) const JSON: &str = "application/json";
/// The bytes to escape in a segment of a path, or in a query's value.
pub(super) const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

const CALL_TIMEOUT: Duration = Duration::from_secs(40);

impl Api {
    /// The path of the objects in one namespace, or with an empty name in all of them.
    pub(super) fn collection(&self, namespace: &str) -> String {
        let api_version = &self.resource.api_version;
        let plural = &self.resource.plural;
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };

        if self.resource.namespaced && !namespace.is_empty() {
            let namespace = utf8_percent_encode(namespace, SEGMENT);
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }

    /// The path of an object, or of one of its subresources.
    pub(super) fn path(&self, key: &Key, subresource: &str) -> String {
        let collection = self.collection(&key.namespace);
        let name = utf8_percent_encode(&key.name, SEGMENT);
        let slash = if subresource.is_empty() { "" } else { "/" };
        format!("{collection}/{name}{slash}{subresource}")
    }

    /// `media_type` is that of the body, or without a body the one to accept.
    pub(super) async fn call(
        &self,
        method: Method,
        path: String,
        media_type: &str,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        if body.is_some_and(|body| depth::exceeds(body, depth::LIMIT)) {
            return Err(Error::TooDeep);
        }

        let call = || format!("{method} {path}");
        let failed = |cause| Error::Transport {
            call: call(),
            cause,
        };
        let body = body
            .map(serde_json::to_vec)
            .transpose()
            .map_err(|error| failed(error.into()))?;
        let header = if body.is_some() { CONTENT_TYPE } else { ACCEPT };
        let request = Request::builder()
            .method(&method)
            .uri(&path)
            .header(header, media_type)
            .body(body.unwrap_or_default())
            .map_err(|error| failed(error.into()))?;

        tracing::debug!(%method, path, "calling");
        // Not `Client::request`, which logs a body that it cannot parse: that could be a Secret.
        match tokio::time::timeout(CALL_TIMEOUT, self.client.request_text(request)).await {
            Ok(Ok(text)) => self.parse(&text).map_err(|error| failed(error.into())),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(failed(error.into())),
            Err(_) => Err(Error::Timeout {
                call: call(),
                limit: CALL_TIMEOUT,
            }),
        }
    }

    fn parse(&self, answer: &str) -> serde_json::Result<Value> {
        if !self.is_version_only {
            return depth::parse(answer);
        }
        let Versioned { metadata } = serde_json::from_str(answer)?;
        Ok(json!({"metadata": {"resourceVersion": metadata.resource_version}}))
    }
}

#[derive(Deserialize)]
struct Versioned {
    #[serde(default)]
    metadata: Version,
}

/// The `Status` that answers a Binding has none.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: Option<String>,
}
