//! Calls tenants' own webhooks. The host never does: it calls the gateway.

mod breaker;
mod pods;
mod review;
mod tls;
mod waking;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{Request, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use moka::future::Cache;
use rustls::pki_types::ServerName;
use tokio::time::timeout;

use self::breaker::Breakers;
pub(crate) use self::breaker::Waiter;
use self::pods::Pods;
pub(crate) use self::review::Verdict;
pub(crate) use self::waking::Passage;
use crate::directory::TenantEntry;
use crate::host::{Client, root_cause};
use crate::model::tenant::TenantName;
use crate::model::webhook::{Place, Target};

/// What the API server takes in one request.
const MAX_ANSWER_BYTES: usize = 3 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const IDLE_TIME: Duration = Duration::from_secs(30);
const MAX_CLIENTS: u64 = 2000;

type Https = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Relay {
    pods: Pods,
    /// By tenant, server name and CAs, so that no connection serves a target that did not verify it.
    clients: Cache<(TenantName, String, Vec<u8>), Https>,
    breakers: Arc<Breakers>,
}

/// Why a webhook gave no answer, in the tenant's names.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failure(pub(crate) String);

impl Failure {
    pub(crate) fn of(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Relay {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            pods: Pods::new(client),
            clients: Cache::builder()
                .max_capacity(MAX_CLIENTS)
                .time_to_idle(IDLE_TIME)
                .build(),
            breakers: Arc::default(),
        }
    }

    /// Posts a review, and returns the body of a successful answer.
    pub(crate) async fn call(
        &self,
        tenant: &TenantEntry,
        target: &Target,
        review: Bytes,
        waiter: Waiter,
        patience: Duration,
    ) -> Result<Bytes, Failure> {
        target
            .check_allowed(&tenant.spec().allow)
            .map_err(Failure)?;
        let _turn = self.breakers.enter(&tenant.name, waiter, review.len())?;
        let exchange = timeout(patience, self.exchange(tenant, target, review)).await;
        exchange.unwrap_or_else(|_| Err(Failure(format!("it did not answer within {patience:?}"))))
    }

    async fn exchange(
        &self,
        tenant: &TenantEntry,
        target: &Target,
        review: Bytes,
    ) -> Result<Bytes, Failure> {
        let failed =
            |cause: &(dyn std::error::Error + 'static)| Failure(root_cause(cause).to_string());
        let name = target.server_name();
        let (address, port) = match &target.place {
            Place::Host { host, port } => match host.parse() {
                Ok(ip) => (SocketAddr::new(ip, *port).to_string(), port),
                Err(_) => (format!("{host}:{port}"), port),
            },
            Place::Service {
                namespace,
                name,
                port,
            } => (
                self.pods
                    .pick(tenant.names.host_namespace(namespace), name, *port)
                    .await?
                    .to_string(),
                port,
            ),
        };
        let host = match &target.place {
            Place::Host { .. } => address.clone(),
            Place::Service { .. } => format!("{name}:{port}"),
        };
        let url = Uri::builder()
            .scheme("https")
            .authority(address)
            .path_and_query(target.path.clone());
        let request = Request::post(url.build().map_err(|cause| failed(&cause))?)
            .header(HOST, host)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json")
            .body(Full::new(review))
            .map_err(|cause| failed(&cause))?;

        let key = (tenant.name.clone(), name, target.ca_bundle.clone());
        let client = self
            .clients
            .try_get_with(key, async { https_client(target) })
            .await;
        let client = client.map_err(Arc::unwrap_or_clone)?;
        let response = client
            .request(request)
            .await
            .map_err(|cause| failed(&cause))?;
        if !response.status().is_success() {
            return Err(Failure(format!("it answered {}", response.status())));
        }
        let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES)
            .collect()
            .await;
        Ok(body.map_err(|cause| failed(&*cause))?.to_bytes())
    }
}

fn https_client(target: &Target) -> Result<Https, Failure> {
    let name =
        ServerName::try_from(target.server_name()).map_err(|cause| Failure(cause.to_string()))?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls::config(target).map_err(Failure)?)
        .https_only()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .wrap_connector(tcp);
    let mut client = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    Ok(client
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIME)
        .pool_max_idle_per_host(4)
        .build(connector))
}
