//! The gRPC service that plugins call.

use std::{
    future::{pending, ready},
    net::SocketAddr,
    time::Duration,
};

use futures_util::TryStreamExt;
use kubeveil_plugin::protocol::{
    self, Empty, LeaderInfo, NAME_HEADER, PluginInfo, Registration,
    v_cluster_server::{VCluster, VClusterServer},
};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tonic::{Request, Response, Status, transport::Server};

use super::{Plugins, excerpt, peers, remote::Remote};
use crate::{Error, error::Doing};

/// How long a call for the context waits for the virtual control plane, before it is told to try
/// again.
const CONTEXT_LIMIT: Duration = Duration::from_secs(60);
const LISTEN_PAUSE: Duration = Duration::from_secs(5);

impl Plugins {
    /// Returns the server's work. The port gives out credentials, so it stays closed until a plugin
    /// is listed.
    pub(crate) async fn serve(
        &self,
        address: SocketAddr,
    ) -> Result<impl Future<Output = ()> + use<>, Error> {
        let is_needed = !self.0.registry.borrow().listed().is_empty();
        let listener = if is_needed {
            Some(listen(address).await?)
        } else {
            None
        };

        let plugins = self.clone();
        Ok(async move {
            let listener = match listener {
                Some(listener) => listener,
                None => plugins.listen_when_needed(address).await,
            };
            let incoming = protocol::incoming(listener)
                .try_filter(|connection| ready(peers::is_own_user(connection)));
            let service = VClusterServer::new(plugins);
            // tonic closes open connections on drop only if it has a shutdown signal. A plugin
            // whose connection stayed open would not notice that this syncer has gone.
            let served = Server::builder()
                .serve_with_incoming_shutdown(service, incoming, pending())
                .await;
            if let Err(error) = served {
                tracing::error!("cannot serve plugins: {error}");
            }
        })
    }

    /// A port that is taken is no reason to stop a cluster that is running.
    async fn listen_when_needed(&self, address: SocketAddr) -> TcpListener {
        loop {
            let _ = self
                .0
                .registry
                .subscribe()
                .wait_for(|registry| !registry.listed().is_empty())
                .await;
            match listen(address).await {
                Ok(listener) => return listener,
                Err(error) => {
                    tracing::error!("{error}");
                    self.change(|registry| registry.note_obstacle(None, error.to_string()));
                }
            }
            sleep(LISTEN_PAUSE).await;
        }
    }

    fn check_name(&self, name: &str) -> Result<(), Status> {
        let expected = match &self.0.registry.borrow().listed()[..] {
            listed if listed.contains(&name) => return Ok(()),
            [] => "no plugin".to_owned(),
            [only] => format!("{only:?}"),
            listed => format!("one of {listed:?}"),
        };
        Err(self.refuse(name, &format!("the syncer expects {expected}")))
    }

    fn admit(&self, registration: Registration) -> Result<(), Status> {
        let name = registration.name.clone();
        self.check_name(&name)?;
        let remote = Remote::new(registration).map_err(|why| self.refuse(&name, &excerpt(&why)))?;
        tracing::info!(
            "the plugin {name} has registered; its hooks: {}",
            excerpt(&remote.describe_hooks())
        );
        self.change(|registry| registry.register(remote));
        self.0.releases.send_replace(());
        Ok(())
    }

    fn refuse(&self, name: &str, why: &str) -> Status {
        let message = format!(
            "a plugin that calls itself {:?} cannot register: {why}",
            excerpt(name)
        );
        tracing::error!("{message}");
        self.change(|registry| registry.note_obstacle(Some(name), message.clone()));
        Status::invalid_argument(message)
    }

    async fn context(&self) -> Result<Response<protocol::Context>, Status> {
        if self.0.registry.borrow().listed().is_empty() {
            return Err(Status::failed_precondition("the syncer expects no plugin"));
        }
        let _ = timeout(
            CONTEXT_LIMIT,
            self.0.offer.subscribe().wait_for(Option::is_some),
        )
        .await;
        let offer = self.0.offer.borrow().clone();

        let offer = offer
            .ok_or_else(|| Status::unavailable("the virtual control plane is still starting"))?;
        offer
            .context()
            .map(Response::new)
            .map_err(|error| Status::internal(error.to_string()))
    }
}

#[tonic::async_trait]
impl VCluster for Plugins {
    async fn register_plugin(
        &self,
        request: Request<Registration>,
    ) -> Result<Response<Empty>, Status> {
        self.admit(request.into_inner())
            .map(|()| Response::new(Empty {}))
    }

    async fn get_context(&self, _: Request<Empty>) -> Result<Response<protocol::Context>, Status> {
        self.context().await
    }

    async fn register(
        &self,
        request: Request<PluginInfo>,
    ) -> Result<Response<protocol::Context>, Status> {
        let PluginInfo { name } = request.into_inner();
        self.check_name(&name)?;
        // This call has no hooks, and must not take away those that the plugin has announced.
        if !self.0.registry.borrow().is_registered(&name) {
            self.admit(Registration {
                version: protocol::VERSION.into(),
                name,
                ..Registration::default()
            })?;
        }
        self.context().await
    }

    async fn is_leader(&self, request: Request<Empty>) -> Result<Response<LeaderInfo>, Status> {
        let asker = request
            .metadata()
            .get(NAME_HEADER)
            .and_then(|name| name.to_str().ok());
        let is_on = asker.is_none_or(|name| self.0.registry.borrow().is_on(name));
        let leader = is_on && *self.0.leader.borrow();
        Ok(Response::new(LeaderInfo {
            leader,
            run_id: self.0.run_id.clone(),
        }))
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.doing(format!(
        "listen on {address}, which --plugin-listen-address can change"
    ))
}
