//! Starts a real API server, fills it with the workload, and stores its responses in `captures/`.

use anyhow::Result;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, PODS};
use kubeveil_benches::{Capture, Client, JSON, LocalCluster, PROTOBUF, TABLE};

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = LocalCluster::start().await?;
    let client = Client::connect(&cluster.admin).await?;
    workload::create_named(&client, "/api/v1/namespaces", HOST_NAMESPACE).await?;
    workload::create_pods(&client, HOST_NAMESPACE, PODS).await?;

    let pod = workload::pod_path(HOST_NAMESPACE, 0);
    let list = workload::pods_path(HOST_NAMESPACE);
    let watch = format!("{list}?watch=true&timeoutSeconds=5");
    println!("Kubernetes {}", cluster.control_plane.binaries().version());
    for (capture, path, accept) in [
        (Capture::Pod, &pod, JSON),
        (Capture::List, &list, JSON),
        (Capture::Table, &list, TABLE),
        (Capture::Watch, &watch, JSON),
        (Capture::ProtobufPod, &pod, PROTOBUF),
        (Capture::ProtobufList, &list, PROTOBUF),
    ] {
        let body = client.get(path, accept).await?;
        capture.store(&body)?;
        println!("{:<12}{:>9} bytes", capture.name(), body.len());
    }
    Ok(())
}
