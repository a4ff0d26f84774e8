//! The SDK against a stand-in for the syncer, whose leadership and run can be changed at will.

use std::sync::Arc;

use serde_json::json;
use tokio::{sync::mpsc, sync::watch, time::timeout};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::*;
use crate::protocol::{
    Empty, LeaderInfo, PluginInfo,
    v_cluster_server::{VCluster, VClusterServer},
};

type Reply<T> = Result<Response<T>, Status>;

struct StandIn {
    address: SocketAddr,
    info: watch::Sender<LeaderInfo>,
    events: mpsc::UnboundedSender<&'static str>,
}

#[tonic::async_trait]
impl VCluster for StandIn {
    async fn register_plugin(&self, _: Request<Registration>) -> Reply<Empty> {
        self.events.send("registered").unwrap();
        Ok(Response::new(Empty {}))
    }

    async fn get_context(&self, _: Request<Empty>) -> Reply<protocol::Context> {
        let cluster =
            json!({"server": format!("http://{}", self.address), "insecure-skip-tls-verify": true});
        let kubeconfig = json!({
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": cluster}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        });
        Ok(Response::new(protocol::Context {
            virtual_kubeconfig: kubeconfig.to_string(),
            host_kubeconfig: kubeconfig.to_string(),
            proxy_kubeconfig: kubeconfig.to_string(),
            options: json!({"name": "vc"}).to_string(),
            ..protocol::Context::default()
        }))
    }

    async fn register(&self, _: Request<PluginInfo>) -> Reply<protocol::Context> {
        Err(Status::unimplemented("the SDK has no use for it"))
    }

    async fn is_leader(&self, _: Request<Empty>) -> Reply<LeaderInfo> {
        Ok(Response::new(self.info.borrow().clone()))
    }
}

async fn stand_in() -> (Arc<StandIn>, mpsc::UnboundedReceiver<&'static str>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (events, seen) = mpsc::unbounded_channel();
    let syncer = Arc::new(StandIn {
        address: listener.local_addr().unwrap(),
        info: watch::Sender::default(),
        events,
    });
    let service = VClusterServer::from_arc(syncer.clone());
    tokio::spawn(Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)));
    (syncer, seen)
}

fn with(variables: &[(&str, &str)]) -> Result<Plugin, Error> {
    Plugin::from_variables(|name| {
        variables
            .iter()
            .find(|pair| pair.0 == name)
            .map(|pair| pair.1.to_owned())
    })
}

fn plugin(syncer: SocketAddr) -> Plugin {
    with(&[(NAME, "a"), (SYNCER_ADDRESS, &syncer.to_string())]).unwrap()
}

struct SaysWhenDropped(mpsc::UnboundedSender<&'static str>);

impl Drop for SaysWhenDropped {
    fn drop(&mut self) {
        let _ = self.0.send("stopped");
    }
}

#[tokio::test]
async fn a_controller_runs_only_while_this_run_of_the_syncer_leads() {
    let (syncer, mut seen) = stand_in().await;
    let events = syncer.events.clone();
    let plugin = plugin(syncer.address).controller(move |_| {
        events.send("started").unwrap();
        let guard = SaysWhenDropped(events.clone());
        async move {
            let _guard = guard;
            std::future::pending().await
        }
    });

    tokio::spawn(plugin.run());
    let steps: [(&str, bool, &[&str]); 6] = [
        ("1", false, &["registered"]),
        ("2", false, &["registered"]),
        ("2", true, &["started"]),
        ("2", false, &["stopped"]),
        ("2", true, &["started"]),
        ("3", true, &["stopped", "registered", "started"]),
    ];

    for (run_id, leader, expected) in steps {
        syncer.info.send_replace(LeaderInfo {
            leader,
            run_id: run_id.into(),
        });
        for event in expected {
            assert_eq!(
                timeout(Duration::from_secs(60), seen.recv()).await.unwrap(),
                Some(*event)
            );
        }
    }
}

#[tokio::test]
async fn a_failed_controller_stops_the_plugin() {
    let (syncer, _seen) = stand_in().await;
    syncer.info.send_modify(|info| info.leader = true);
    let plugin = plugin(syncer.address).controller(async |context| Err(context.name.into()));
    assert_eq!(
        plugin.run().await.unwrap_err().to_string(),
        "the controller failed: vc"
    );
}

#[tokio::test]
async fn a_controller_that_fails_over_a_restart_is_started_again() {
    let (syncer, _seen) = stand_in().await;
    syncer.info.send_modify(|info| info.leader = true);
    let plugin = plugin(syncer.address).controller(move |_| {
        let earlier = syncer.info.send_replace(LeaderInfo {
            leader: true,
            run_id: "second".into(),
        });
        async move { Err(earlier.run_id.into()) }
    });
    assert_eq!(
        plugin.run().await.unwrap_err().to_string(),
        "the controller failed: second"
    );
}

#[tokio::test]
async fn a_silent_syncer_is_named_at_the_deadline() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    let error = plugin(address)
        .patience(Duration::from_millis(200))
        .run()
        .await
        .unwrap_err();
    let expected = format!(
        "gave up after 200ms of waiting for the syncer at {address} to answer: it is silent"
    );
    assert_eq!(error.to_string(), expected);
}

#[test]
fn the_environment_is_checked() {
    let problem = |variables| with(variables).unwrap_err().to_string();
    assert!(problem(&[]).starts_with("VCLUSTER_PLUGIN_NAME must be set"));
    assert!(problem(&[(NAME, " ")]).starts_with("VCLUSTER_PLUGIN_NAME must be set"));
    assert!(problem(&[(NAME, "a"), (ADDRESS, ":14000")]).contains("must be a loopback address"));
    let plugin = with(&[(NAME, "a\r\n"), (ADDRESS, "")]).unwrap();
    assert_eq!(
        (&*plugin.name, plugin.address.port(), plugin.syncer.port()),
        ("a", 0, 10099)
    );
}
