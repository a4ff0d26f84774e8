//! Autoscalers and `kubectl top`, before a stand-in for the host's metrics server.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_control_plane::Program;
use kubeveil_tests::{Client, Host, Value, eventually, json, wait_until};

use crate::support::{Cluster, Json, Object, collection};

const NAMESPACE: &str = "measured";
const API: &str = "/apis/metrics.k8s.io/v1beta1";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// Has each host pod use the CPU that its label `cpu` says, and returns its port.
fn start_metrics_server(host: &Client) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let ca = CertificateAuthority::generate("metrics").unwrap();
    let credential = ServerTls::new(&ca, &[]).unwrap().certificate();
    let tls = rustls::ServerConfig::builder_with_provider(kubeveil_certs::crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(credential.chain().to_vec(), credential.key().clone_key());
    let tls = Arc::new(tls.unwrap());
    let host = host.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let host = host.clone();
            let tls = tls.clone();
            thread::spawn(move || answer(&host, socket, tls));
        }
    });
    port
}

/// `None` if the client has left.
fn answer(host: &Client, socket: TcpStream, tls: Arc<rustls::ServerConfig>) -> Option<()> {
    let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls).ok()?, socket);
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.split(' ').nth(1)?;
    let (status, body) = match target.strip_prefix(API) {
        Some(rest) if rest.starts_with("/namespaces/") => (200, figures(host, rest)?),
        Some(_) => (
            200,
            json!({"kind": "APIResourceList", "groupVersion": "metrics.k8s.io/v1beta1", "resources": []}),
        ),
        None => (404, json!({})),
    };
    let head =
        format!("HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nConnection: close");
    let body = body.to_string();
    write!(
        stream,
        "{head}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()
}

fn figures(host: &Client, pods: &str) -> Option<Value> {
    let pods = host
        .request("GET", &format!("/api/v1{pods}"))
        .try_send()
        .ok()?
        .json();
    let items = pods.items("items").iter().map(|pod| {
        json!({
            "metadata": {"namespace": NAMESPACE, "name": pod.name(), "labels": pod.at("metadata.labels")},
            "timestamp": pod.at("metadata.creationTimestamp"),
            "window": "15s",
            "containers": [{"name": "app", "usage": {"cpu": pod.label("cpu"), "memory": "5Mi"}}],
        })
    });
    Some(json!({"kind": "PodMetricsList", "items": Vec::from_iter(items)}))
}

/// The host's API server dials only loopback for it.
fn register(host: &Client, port: u16) -> Object {
    let service = json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
    Object::new(host, "services", "kube-system", "metrics-server").create(service);
    let api = Object::new(host, "apiservices", "", "v1beta1.metrics.k8s.io");
    api.create(json!({"spec": {
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true,
        "service": {"namespace": "kube-system", "name": "metrics-server", "port": port},
    }}));
    api
}

#[test]
fn an_autoscaler_and_kubectl_top_get_the_hosts_figures_under_virtual_names() {
    let host = Host::start_with(|host| {
        host.flag(Program::ControllerManager, "--controllers=*,-nodelifecycle")
    });
    let on_host = register(&host.admin, start_metrics_server(&host.admin));
    let cluster = Cluster::new(&host.admin, "measured", NAMESPACE)
        .flag("--controller-manager-arg=--horizontal-pod-autoscaler-sync-period=1s")
        .started();
    let admin = cluster.admin();
    let space = cluster.space_named("shop");

    let labels = json!({"release": "web", "cpu": "300m"});
    let container =
        json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let web = space.create(
        "statefulsets",
        "web",
        json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    );
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO});
    let running =
        json!({"status": {"phase": "Running", "startTime": LONG_AGO, "conditions": [ready]}});
    space.pair("pods", "web-0").host.merge("status", running);
    let spec = json!({"containers": [{"name": "app", "image": "app"}]});
    space
        .create(
            "pods",
            "db",
            json!({"metadata": {"labels": {"cpu": "9m"}}, "spec": spec}),
        )
        .host
        .get();

    let top = |arguments: &str| {
        let output = eventually("metrics", || {
            admin
                .kubectl(&format!("top pods --no-headers {arguments}"))
                .result()
        });
        output.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(top("-n shop"), "db 9m 5Mi web-0 300m 5Mi");
    assert_eq!(top("-n shop db"), "db 9m 5Mi");
    assert_eq!(top("-A -l release=web"), "shop web-0 300m 5Mi");
    let stranger = admin.with_token(&admin.service_account_token("shop", "stranger"));
    stranger.get(&format!("{API}/pods")).fails(403);

    let target =
        json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 100}});
    let scaler = json!({"spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"},
        "maxReplicas": 10,
        "metrics": [{"type": "Resource", "resource": target}],
    }});
    space.create("horizontalpodautoscalers", "web", scaler);
    web.inner.becomes("spec.replicas", 3);

    only_the_api_server_is_answered(&cluster);
    let services = host.admin.get(&collection("services", NAMESPACE)).text();
    assert!(!services.contains("kubeveil-metrics"), "{services}");
    on_host.delete();
    wait_until("the API to go inside too", || admin.get(API).status == 404);
}

fn only_the_api_server_is_answered(cluster: &Cluster) {
    let api = Object::new(cluster.admin(), "apiservices", "", "v1beta1.metrics.k8s.io").get();
    let url = format!(
        "https://127.0.0.1:{}{API}/pods",
        api.at("spec.service.port")
    );
    let curl = format!("curl --silent --insecure --header 'X-Remote-User: admin' {url}");
    assert_eq!(cluster.admin().bash(&curl).json()["code"], 401);
}
