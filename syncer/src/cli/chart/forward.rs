//! A local port that leads to a virtual cluster's API, through the host's API server.

use std::{convert::Infallible, net::Ipv4Addr, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Pod;
use kubeveil_controller::Json;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};

use super::{LOOK_EVERY, Release, progress::is_ready};
use crate::{Error, error::Doing, resources::PODS};

const POD_PORT: u16 = 8443;
const OPEN_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Forwarder {
    listener: TcpListener,
    pub(crate) port: u16,
    /// How many connections are open. Each that comes or goes is a change.
    pub(crate) open: watch::Sender<usize>,
}

impl Forwarder {
    /// With the port 0, any free one is taken.
    pub(crate) async fn listen(port: u16) -> Result<Self, Error> {
        let action = format!("listen on 127.0.0.1:{port}");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .doing(&action)?;
        Ok(Self {
            port: listener.local_addr().doing(action)?.port(),
            listener,
            open: watch::Sender::new(0),
        })
    }

    /// Each connection goes to a pod that is ready then, so a restart ends only those that are open.
    pub(crate) async fn serve(&self, release: &Release) -> Infallible {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((client, _)) => connections.push(relay(release, client)),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(LOOK_EVERY).await;
                    }
                },
                Some(ended) = connections.next() => if let Err(error) = ended {
                    tracing::warn!("{error}");
                },
            }
            self.open.send_replace(connections.len());
        }
    }
}

async fn relay(release: &Release, mut client: TcpStream) -> Result<(), Error> {
    // A client that only looks whether the port is open costs the host nothing.
    if !matches!(timeout(OPEN_LIMIT, client.peek(&mut [0])).await, Ok(Ok(1))) {
        return Ok(());
    }
    let action = format!("forward a port to {}", release.key());
    let pods = release.list(&PODS, &release.scope()).await?;
    let pod = pods
        .iter()
        .find(|pod| is_ready(pod))
        .ok_or("it has no pod that is ready")
        .doing(&action)?;

    let api = kube::Api::<Pod>::namespaced(release.host.client(), pod.namespace());
    let opened = timeout(OPEN_LIMIT, api.portforward(pod.name(), &[POD_PORT])).await;
    let mut tunnel = opened.doing(&action)?.doing(&action)?;
    let mut stream = tunnel
        .take_stream(POD_PORT)
        .ok_or("the tunnel has no stream")
        .doing(&action)?;
    client.set_nodelay(true).doing(&action)?;
    // Either side may hang up at any time, which is no failure.
    let _ = copy_bidirectional(&mut client, &mut stream).await;
    tunnel.abort();
    Ok(())
}
