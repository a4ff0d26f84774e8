//! Calls to the gateway as a tenant, with their warnings.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::header::{CONTENT_TYPE, WARNING};
use http::{Method, StatusCode};
use kube::Config;
use kube::config::KubeConfigOptions;
use kubeveil_controller::Json;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use super::credentials;
use super::values::ServerUrl;
use crate::host::{Host, with_deadline};
use crate::model::tenant::{Tenant, TenantName};

/// How often a call starts over because the tenant's rate is used up.
const ATTEMPTS: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

const JSON: &str = "application/json";

/// What a call sends.
#[derive(Clone, Copy)]
pub(super) enum Verb<'a> {
    Get,
    Create(&'a Value),
    Replace(&'a Value),
    Apply(&'a Value),
    Merge(&'a Value),
    Delete,
}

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

/// The gateway or the host has answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refused(pub(super) String);

impl Answer {
    /// The body of a success. The error is [`Refused`], unless no further call could succeed.
    pub(super) fn accepted(self) -> Result<Value> {
        let Self { code, body, .. } = self;
        if code.is_success() {
            ensure!(
                !body.is_null(),
                "the answer is no JSON, or is nested more than 128 levels deep"
            );
            return Ok(body);
        }
        let message = body["message"]
            .as_str()
            .map_or_else(|| code.to_string(), String::from);
        ensure!(code != StatusCode::UNAUTHORIZED, "{message}");
        Err(Refused(message).into())
    }

    /// Like [`accepted`](Self::accepted), with `None` for what does not exist.
    pub(super) fn found(self) -> Result<Option<Value>> {
        if self.code == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.accepted().map(Some)
    }
}

impl Session {
    /// As the tenant's admin, with a credential that is never written down.
    pub(super) async fn as_admin(
        host: &Host,
        tenant: &TenantName,
        server: Option<ServerUrl>,
        ttl: Duration,
    ) -> Result<Self> {
        let wanted = credentials::Kubeconfig {
            tenant: tenant.clone(),
            server,
            user: None,
            group: Vec::new(),
            ttl,
            merge: false,
        };
        let issued = serde_json::from_value(wanted.issue(host).await?)?;
        Self::open(Config::from_custom_kubeconfig(issued, &KubeConfigOptions::default()).await?)
            .await
    }

    pub(super) async fn open(config: Config) -> Result<Self> {
        let client = kube::Client::try_from(config)?;
        let answer = send(
            &client,
            Verb::Get,
            "/apis/kubeveil.dev/v1alpha1/tenants?limit=2",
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

    pub(super) async fn call(&self, verb: Verb<'_>, url: &str) -> Result<Answer> {
        send(&self.client, verb, url).await
    }

    /// `None` for what does not exist, or the tenant may not see.
    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let answer = self.call(Verb::Get, path).await?;
        Ok(answer.code.is_success().then_some(answer.body))
    }

    /// An apply serves both a first installation and an upgrade.
    pub(super) async fn dry_run(&self, collection: &str, object: &Value) -> Result<Answer> {
        let (verb, url) = match object.name() {
            "" => (Verb::Create(object), format!("{collection}?dryRun=All")),
            name => (
                Verb::Apply(object),
                format!(
                    "{collection}/{}?dryRun=All&force=true&fieldManager=kubeveil-check",
                    escape(name)
                ),
            ),
        };
        self.call(verb, &url).await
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

/// The path below which an API group's version is served.
pub(super) fn root_of(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

async fn send(client: &kube::Client, verb: Verb<'_>, url: &str) -> Result<Answer> {
    let (method, media_type, object) = match verb {
        Verb::Get => (Method::GET, JSON, None),
        Verb::Create(object) => (Method::POST, JSON, Some(object)),
        Verb::Replace(object) => (Method::PUT, JSON, Some(object)),
        Verb::Apply(object) => (Method::PATCH, "application/apply-patch+yaml", Some(object)),
        Verb::Merge(patch) => (Method::PATCH, "application/merge-patch+json", Some(patch)),
        Verb::Delete => (Method::DELETE, JSON, None),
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
