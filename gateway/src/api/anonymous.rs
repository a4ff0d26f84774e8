//! The paths that any cluster serves without a credential: its version and its health.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use kubeveil_proxy::{Body, Call, Credentials, Response, Status};
use kubeveil_translate::{Target, Verb};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::host::Client;

const PATHS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/version", "/version/"];
/// However many ask, the host is asked once in this time.
const FRESH: Duration = Duration::from_secs(5);

/// The host's last answer and its time. The answer is `None` if the host gave none.
#[derive(Default)]
pub(super) struct Anonymous(Mutex<Option<(Instant, Option<Value>)>>);

/// A credential that is offered is always checked.
pub(super) fn is_asked_for(credentials: &Credentials<'_>) -> bool {
    let request = credentials.request();
    matches!(&request.target, Target::Other(path) if PATHS.contains(&path.as_str()))
        && request.verb == Verb::Get
        && credentials.certificate().is_none()
        && credentials.token().is_none()
}

impl Anonymous {
    pub(super) async fn serve(&self, client: &Client, call: &Call) -> Result<Response, Status> {
        let version = self.version(client).await;
        let version = version.ok_or_else(|| Status::unavailable("the host does not answer"))?;
        if matches!(&call.request.target, Target::Other(path) if path.starts_with("/version")) {
            return Ok(Body::json_response(StatusCode::OK, &version));
        }
        let mut response = Response::new(Bytes::from_static(b"ok").into());
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, text);
        Ok(response)
    }

    async fn version(&self, client: &Client) -> Option<Value> {
        let mut last = self.0.lock().await;
        if last.as_ref().is_none_or(|(time, _)| time.elapsed() > FRESH) {
            // Noted first, so that a caller who hangs up cannot have the host asked again at once.
            let earlier = last.take().and_then(|(_, version)| version);
            *last = earlier.map(|version| (Instant::now(), Some(version)));
            let version = client.version_document().await.ok();
            *last = Some((Instant::now(), version));
        }
        last.as_ref()?.1.clone()
    }
}
