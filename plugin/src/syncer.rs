//! A plugin's calls to the syncer. Each is tried again until a deadline, since the syncer may be
//! starting.

use std::{net::SocketAddr, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Request, Response, Status, metadata::AsciiMetadataValue, transport::Channel};

use crate::{
    Error,
    protocol::{
        self, Empty, LeaderInfo, NAME_HEADER, Registration, v_cluster_client::VClusterClient,
    },
};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Past this, a controller must assume that another replica leads.
const LEADER_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Syncer {
    client: VClusterClient<Channel>,
    address: SocketAddr,
    plugin: AsciiMetadataValue,
    patience: Duration,
}

impl Syncer {
    pub(crate) fn new(
        address: SocketAddr,
        plugin: &str,
        patience: Duration,
    ) -> Result<Self, Error> {
        let channel =
            protocol::channel(address).map_err(|error| Error::failed("reach the syncer", error))?;
        let plugin = plugin
            .parse()
            .map_err(|error| Error::failed("send the plugin's name", error))?;
        Ok(Self {
            client: VClusterClient::new(channel),
            address,
            plugin,
            patience,
        })
    }

    pub(crate) async fn register(&self, registration: &Registration) -> Result<(), Error> {
        let call = |mut client: VClusterClient<Channel>| {
            let registration = registration.clone();
            async move { client.register_plugin(registration).await }
        };
        self.retry("to accept the registration", self.patience, call)
            .await
            .map(drop)
    }

    pub(crate) async fn context(&self) -> Result<protocol::Context, Error> {
        let call =
            |mut client: VClusterClient<Channel>| async move { client.get_context(Empty {}).await };
        self.retry("to give out its kubeconfigs", self.patience, call)
            .await
    }

    /// Waits for the syncer to be there, and says which run it is.
    pub(crate) async fn run_id(&self) -> Result<String, Error> {
        Ok(self.leader_info(self.patience).await?.run_id)
    }

    /// Whether the plugin should run its controller, or `None` if this run of the syncer seems
    /// over.
    pub(crate) async fn leads(&self, run_id: &str) -> Option<bool> {
        let info = self.leader_info(LEADER_LIMIT).await.ok()?;
        (info.run_id == run_id).then_some(info.leader)
    }

    async fn leader_info(&self, limit: Duration) -> Result<LeaderInfo, Error> {
        let call = |mut client: VClusterClient<Channel>| {
            let mut request = Request::new(Empty {});
            request
                .metadata_mut()
                .insert(NAME_HEADER, self.plugin.clone());
            async move { client.is_leader(request).await }
        };
        self.retry("to answer", limit, call).await
    }

    /// Repeats `call` until the syncer answers, refuses for good, or `limit` has passed.
    async fn retry<T, F>(
        &self,
        purpose: &str,
        limit: Duration,
        call: impl Fn(VClusterClient<Channel>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let what = || format!("the syncer at {} {purpose}", self.address);
        // `sleep` copes with a limit that is too long to add to the time.
        let deadline = sleep(limit).deadline();
        let mut last_failure: Option<Status> = None;

        while let Ok(answer) = timeout_at(deadline, call(self.client.clone())).await {
            let status = match answer {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => status,
            };
            let cause = protocol::explain(&status);
            if matches!(
                status.code(),
                Code::InvalidArgument | Code::FailedPrecondition | Code::Unimplemented
            ) {
                return Err(Error::Refused(cause));
            }
            if last_failure
                .as_ref()
                .is_none_or(|last| protocol::explain(last) != cause)
            {
                tracing::info!("waiting for {}: {cause}", what());
            }
            last_failure = Some(status);
            if Instant::now() >= deadline {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }

        Err(Error::Timeout {
            what: what(),
            limit,
            cause: last_failure
                .as_ref()
                .map_or_else(|| "it is silent".into(), protocol::explain),
            source: last_failure.map(Into::into),
        })
    }
}
