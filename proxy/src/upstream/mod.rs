//! Connections to an API server.
//!
//! Ordinary calls go over pooled HTTP/1.1 connections: they cost the least CPU, a slow reader holds
//! up nobody else, and no GOAWAY can leave a write in doubt. Watches share HTTP/2 connections,
//! because they are many and mostly idle. An upgrade gets a connection of its own, which is never
//! reused.

mod authorization;
mod calls;
mod credentials;
mod dial;
#[cfg(feature = "oidc")]
pub(crate) mod document;
mod http1;
mod outgoing;
mod socket;
mod streams;
mod tls;
mod unverified;

use std::sync::Arc;

use arc_swap::ArcSwap;
use authorization::Authorization;
use calls::Calls;
use credentials::TlsFiles;
use dial::Dialer;
use http::StatusCode;
use streams::Streams;
use tokio::sync::Mutex;
use tokio::time::Instant;

pub(crate) use self::outgoing::{ConnectionType, Headers, Outgoing};
pub(crate) use self::streams::STREAM_WINDOW;
use crate::{Error, Identity, Response, Status, error, headers};

/// An API server and the credentials for it, from any kubeconfig. Clones share their connections.
///
/// Token files, exec plugins and certificate files are read again when they are due. Nothing is
/// dialled until the first request.
#[derive(Clone)]
pub struct Upstream(Arc<UpstreamState>);

struct UpstreamState {
    config: kube::Config,
    authorization: Option<Authorization>,
    pools: ArcSwap<Pools>,
    /// Held by the one request that reads the certificates again.
    refreshing: Mutex<()>,
}

/// The connections that were made with one set of certificates.
#[derive(Clone)]
struct Pools {
    tls: TlsFiles,
    check_at: Instant,
    own: Arc<Pool>,
    anonymous: Arc<Pool>,
}

/// The connections that show the same certificate, or none.
struct Pool {
    dialer: Dialer,
    calls: Arc<Calls>,
    streams: Streams,
}

impl Upstream {
    /// Reads the credentials that `config` names, running its exec plugin if it has one.
    pub async fn new(config: kube::Config) -> Result<Self, Error> {
        if config.auth_info.impersonate.is_some() {
            return Err(Error::kubeconfig(
                "`as` is set",
                "a proxy that impersonates its callers must act as itself",
            ));
        }

        let authorization = Authorization::of(&config).await?;
        let tls = TlsFiles::read(&config, authorization.is_none()).await?;
        let pools = ArcSwap::from_pointee(Pools::new(&config, tls)?);
        Ok(Self(Arc::new(UpstreamState {
            config,
            authorization,
            pools,
            refreshing: Mutex::new(()),
        })))
    }

    pub(crate) async fn send<'a>(
        &'a self,
        mut outgoing: Outgoing<'a>,
        identity: &'a Identity,
    ) -> Result<Response, Status> {
        outgoing.headers.added = [&self.0.config.headers, &identity.headers];

        if identity.uses_own_credentials
            && let Some(authorization) = &self.0.authorization
        {
            outgoing.headers.authorization = Some(authorization.header().await?);
        }

        if Instant::now() >= self.0.pools.load().check_at {
            Box::pin(self.refresh()).await;
        }
        let pool = self.pool_for(identity);

        // On a dedicated connection, a 401 may be the answer of a pod's own server.
        let is_from_api_server = outgoing.connection_type != ConnectionType::Dedicated;
        let mut response = match outgoing.connection_type {
            ConnectionType::Pooled => pool.calls.send(&pool.dialer, &outgoing).await?,
            _ => Box::pin(pool.streams.send(&pool.dialer, outgoing)).await?,
        };

        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {}
            // Passing this on would have the client throw away credentials that are good.
            StatusCode::UNAUTHORIZED if identity.uses_own_credentials && is_from_api_server => {
                self.note_refusal();
                return Err(Status::unavailable(
                    "the API server does not accept the proxy's own credentials",
                ));
            }
            _ => headers::remove_hop_by_hop(response.headers_mut()),
        }
        Ok(response)
    }

    /// Only the proxy's own requests may show its client certificate.
    #[inline]
    fn pool_for(&self, identity: &Identity) -> Arc<Pool> {
        let pools = self.0.pools.load();
        if identity.uses_own_credentials {
            Arc::clone(&pools.own)
        } else {
            Arc::clone(&pools.anonymous)
        }
    }

    /// Has the credentials read again soon, whatever their plugin said of their life.
    fn note_refusal(&self) {
        if let Some(authorization) = &self.0.authorization {
            return authorization.note_refusal();
        }
        let soon = Instant::now() + credentials::RETRY_INTERVAL;
        self.0.pools.rcu(|pools| Pools {
            check_at: pools.check_at.min(soon),
            ..Pools::clone(pools)
        });
    }

    /// Reads the certificates again. The open connections are kept unless those have changed.
    async fn refresh(&self) {
        let _alone = self.0.refreshing.lock().await;
        let current = self.0.pools.load_full();
        if Instant::now() < current.check_at {
            return;
        }

        let read = TlsFiles::read(&self.0.config, self.0.authorization.is_none()).await;
        let next = read.and_then(|tls| {
            if !tls.is_same(&current.tls) {
                return Pools::new(&self.0.config, tls);
            }
            Ok(Pools {
                check_at: tls.check_at(),
                tls,
                ..Pools::clone(&current)
            })
        });

        let next = next.unwrap_or_else(|error| {
            let error = error::with_causes(&error);
            tracing::warn!(%error, "keeping the upstream's last good certificates");
            Pools {
                check_at: Instant::now() + credentials::RETRY_INTERVAL,
                ..Pools::clone(&current)
            }
        });
        self.0.pools.store(Arc::new(next));
    }
}

impl Pools {
    fn new(config: &kube::Config, tls: TlsFiles) -> Result<Self, Error> {
        let pool = |with_certificate| {
            let dialer = Dialer::new(config, &tls, with_certificate)?;
            Ok::<_, Error>(Arc::new(Pool {
                dialer,
                calls: Calls::new(),
                streams: Streams::default(),
            }))
        };

        Ok(Self {
            own: pool(true)?,
            anonymous: pool(false)?,
            check_at: tls.check_at(),
            tls,
        })
    }
}

fn unanswered(cause: &(dyn std::error::Error + 'static), is_read: bool) -> Status {
    let doubt = if is_read {
        ""
    } else {
        ", and may or may not have made the change"
    };
    Status::bad_gateway(format!(
        "the API server did not answer{doubt}: {}",
        error::with_causes(cause)
    ))
}

fn broken(cause: &(dyn std::error::Error + 'static)) -> Status {
    Status::bad_gateway(format!(
        "the connection to the API server broke: {}",
        error::with_causes(cause)
    ))
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_tuple("Upstream")
            .field(&self.0.config.cluster_url)
            .finish()
    }
}
