//! The costliest things that a tenant can do within its rates.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::{LocalBoxFuture, join_all};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kubeveil_benches::{Client, Endpoint, JSON, PROTOBUF};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

pub(super) const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const YAML: &str = "application/yaml";
/// Just below the most that a request may have.
const BODY_BYTES: usize = (3 << 20) - 1024;
/// What `Retry-After` asks for, and what each client waits between two requests.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Excess {
    /// Six clients list 13 MB as YAML
    YamlLists,
    /// Twenty list 109 ClusterRoles of 59 kB
    RoleLists,
    /// One sends a ClusterRole of 3 MiB
    HugeRole,
    /// Forty send 3 MiB of YAML
    YamlBodies,
    /// 200 stop just before the end of an upload of 3 MiB
    HeldUploads,
    /// 373 do not read their watch of an object of 900 kB, which keeps changing
    UnreadWatches,
    /// Four do not read their protobuf list of 13 MB
    UnreadLists,
}

/// A tenant, and how often each of its requests got each answer.
pub(super) struct Greed {
    pub(super) tenant: Endpoint,
    pub(super) answers: Mutex<BTreeMap<(Excess, String), usize>>,
}

pub(super) async fn create_large_maps(client: &Client) -> Result<()> {
    for index in 0..15 {
        let map = json!({"metadata": {"name": format!("large-{index}")}, "data": {"text": "word ".repeat(180_000)}});
        client.write(Method::POST, MAPS, &map).await?;
    }
    Ok(())
}

fn role(name: &str, bytes: usize) -> serde_json::Value {
    let names = Vec::from_iter((0..bytes / 13).map(|index| format!("name{index:06}")));
    json!({"metadata": {"name": name}, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": names}]})
}

impl Greed {
    pub(super) async fn prepare(tenant: Endpoint) -> Result<Self> {
        let client = Client::connect(&tenant).await?;
        create_large_maps(&client).await?;
        for index in 0..109 {
            client
                .write(
                    Method::POST,
                    ROLES,
                    &role(&format!("large-{index}"), 59_000),
                )
                .await?;
        }
        Ok(Self {
            tenant,
            answers: Mutex::default(),
        })
    }

    /// Never ends.
    pub(super) fn indulge(&self, excess: Excess) -> LocalBoxFuture<'_, Vec<()>> {
        let repeat = move |clients,
                           method: Method,
                           path: String,
                           media_type,
                           body: String|
              -> LocalBoxFuture<'_, _> {
            let body = Bytes::from(body);
            Box::pin(join_all((0..clients).map(move |_| {
                self.repeat(
                    excess,
                    method.clone(),
                    path.clone(),
                    media_type,
                    body.clone(),
                )
            })))
        };
        let stall = move |clients, head: String, body: usize| -> LocalBoxFuture<'_, _> {
            let sent = Bytes::from(format!(
                "{head}\r\nhost: localhost\r\n\r\n{}",
                " ".repeat(body)
            ));
            Box::pin(join_all(
                (0..clients).map(move |_| self.stall(excess, sent.clone())),
            ))
        };
        match excess {
            Excess::YamlLists => repeat(6, Method::GET, MAPS.into(), YAML, String::new()),
            Excess::RoleLists => repeat(20, Method::GET, ROLES.into(), JSON, String::new()),
            Excess::HugeRole => repeat(
                1,
                Method::POST,
                ROLES.into(),
                JSON,
                role("huge", BODY_BYTES).to_string(),
            ),
            Excess::YamlBodies => {
                let keys = String::from_iter(
                    (0..BODY_BYTES / 16).map(|index| format!("  key{index:07}: a\n")),
                );
                let map = format!("metadata: {{name: wide}}\ndata:\n{keys}");
                repeat(40, Method::POST, format!("{MAPS}?dryRun=All"), YAML, map)
            }
            Excess::HeldUploads => stall(
                200,
                format!(
                    "POST {MAPS} HTTP/1.1\r\ncontent-type: {JSON}\r\ncontent-length: {BODY_BYTES}"
                ),
                BODY_BYTES - 1,
            ),
            Excess::UnreadWatches => {
                let watch =
                    format!("GET {MAPS}?watch=1&fieldSelector=metadata.name%3Dlarge-0 HTTP/1.1");
                Box::pin(async move { tokio::join!(stall(373, watch, 0), self.keep_changing()).0 })
            }
            Excess::UnreadLists => {
                stall(4, format!("GET {MAPS} HTTP/1.1\r\naccept: {PROTOBUF}"), 0)
            }
        }
    }

    async fn repeat(
        &self,
        excess: Excess,
        method: Method,
        path: String,
        media_type: &str,
        body: Bytes,
    ) {
        let Some(client) = self.note_failure(excess, Client::connect(&self.tenant).await) else {
            return;
        };
        loop {
            let call = async {
                let request = client
                    .request(method.clone(), &path)
                    .header(ACCEPT, media_type)
                    .header(CONTENT_TYPE, media_type);
                let (head, mut answer) = client
                    .send(request.body(body.clone().into())?)
                    .await?
                    .into_parts();
                while answer.frame().await.transpose()?.is_some() {}
                anyhow::Ok::<StatusCode>(head.status)
            };
            if let Some(status) = self.note_failure(excess, call.await) {
                self.note(excess, status.as_str());
            }
            sleep(PAUSE).await;
        }
    }

    /// Sends these bytes, and holds the connection without reading from it.
    async fn stall(&self, excess: Excess, sent: Bytes) {
        let open = async {
            let mut connection = self.tenant.dial(&self.tenant.tls("http/1.1")?).await?;
            connection.write_all(&sent).await?;
            connection.flush().await?;
            anyhow::Ok(connection)
        };
        if let Some(_connection) = self.note_failure(excess, open.await) {
            self.note(excess, "sent");
            std::future::pending::<()>().await;
        }
    }

    async fn keep_changing(&self) {
        let Some(client) =
            self.note_failure(Excess::UnreadWatches, Client::connect(&self.tenant).await)
        else {
            return;
        };
        loop {
            let change =
                json!({"data": {"changed": format!("{:?}", std::time::SystemTime::now())}});
            // Past its budget, the tenant is refused this too.
            drop(
                client
                    .write(Method::PATCH, &format!("{MAPS}/large-0"), &change)
                    .await,
            );
            sleep(PAUSE).await;
        }
    }

    fn note_failure<T>(&self, excess: Excess, outcome: Result<T>) -> Option<T> {
        outcome.inspect_err(|_| self.note(excess, "cut off")).ok()
    }

    fn note(&self, excess: Excess, answer: &str) {
        let mut answers = self
            .answers
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        *answers.entry((excess, answer.to_owned())).or_default() += 1;
    }
}
