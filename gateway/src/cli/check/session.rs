//! Calls to the gateway as a tenant, with their warnings.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::header::{CONTENT_TYPE, WARNING};
use http::{Method, StatusCode};
use kubeveil_controller::Json;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use crate::host::with_deadline;
use crate::model::tenant::Tenant;

/// How often a call starts over because the tenant's rate is used up.
const ATTEMPTS: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Session {
    client: kube::Client,
    /// As the tenant sees it.
    pub(super) tenant: Tenant,
}

pub(super) struct Answer {
    pub(super) code: StatusCode,
    pub(super) body: Value,
    pub(super) warnings: Vec<String>,
}

impl Session {
    pub(super) async fn open(config: kube::Config) -> Result<Self> {
        let client = kube::Client::try_from(config)?;
        let answer = send(
            &client,
            Method::GET,
            "/apis/kubeveil.dev/v1alpha1/tenants?limit=2",
            None,
        )
        .await?;
        ensure!(
            answer.code.is_success(),
            "cannot read the tenant's limits: {}",
            answer.body.text("message")
        );
        // The gateway shows one Tenant, and never its finalizer or its conditions.
        match answer.body.items("items") {
            [own] if own.has("status.crds") => Ok(Self {
                client,
                tenant: Tenant::deserialize(own)?,
            }),
            _ => bail!("this kubeconfig is the host's; name a tenant with --tenant"),
        }
    }

    /// `None` for what does not exist, or the tenant may not see.
    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let answer = send(&self.client, Method::GET, path, None).await?;
        Ok(answer.code.is_success().then_some(answer.body))
    }

    /// An apply serves both a first installation and an upgrade.
    pub(super) async fn dry_run(&self, collection: &str, object: &Value) -> Result<Answer> {
        let (method, url) = match object.name() {
            "" => (Method::POST, format!("{collection}?dryRun=All")),
            name => (
                Method::PATCH,
                format!(
                    "{collection}/{}?dryRun=All&force=true&fieldManager=kubeveil-check",
                    escape(name)
                ),
            ),
        };
        send(&self.client, method, &url, Some(object)).await
    }
}

/// Text from a manifest as one segment of a path. Unescaped, it could push `dryRun` out of the query.
pub(super) fn escape(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b'-' | b'.' | b':' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

async fn send(
    client: &kube::Client,
    method: Method,
    url: &str,
    object: Option<&Value>,
) -> Result<Answer> {
    let media_type = if method == Method::PATCH {
        "application/apply-patch+yaml"
    } else {
        "application/json"
    };
    for _ in 0..ATTEMPTS {
        let body = object
            .map(Value::to_string)
            .unwrap_or_default()
            .into_bytes();
        let request = http::Request::builder()
            .method(method.clone())
            .uri(url)
            .header(CONTENT_TYPE, media_type)
            .body(body.into())?;
        let exchange = async {
            let (head, body) = client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let (head, body) = with_deadline("call the gateway", exchange).await?;
        if head.status == StatusCode::TOO_MANY_REQUESTS {
            sleep(RETRY_PAUSE).await;
            continue;
        }
        let warnings = head.headers.get_all(WARNING).iter();
        return Ok(Answer {
            code: head.status,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            warnings: warnings
                .map(|warning| warning_text(warning.as_bytes()))
                .collect(),
        });
    }
    bail!("the gateway keeps answering that the tenant makes too many requests")
}

/// The header is `299 - "TEXT"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header.trim_start_matches("299 - ");
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into())
}
