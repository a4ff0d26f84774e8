//! The pods that every measurement is about: a web service's replicas, as they look while they run.
//!
//! They name a scheduler that does not exist, so no cluster ever starts them.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::Client;

/// The tenant that owns the pods.
pub const TENANT: &str = "acme";
/// Their namespace, as the tenant sees it.
pub const NAMESPACE: &str = "shop";
/// Their namespace on the host.
pub const HOST_NAMESPACE: &str = "acme--shop";
/// How many of them a list holds.
pub const PODS: usize = 500;

const OWNER: &str = "storefront-7d9c6b58f4";
const POD: &str = include_str!("../workload/pod.json");
const STATUS: &str = include_str!("../workload/status.json");

/// The path of a namespace's pods.
pub fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// The name of one pod.
pub fn pod_name(index: usize) -> String {
    format!("{OWNER}-{index:05}")
}

/// The path of one pod.
pub fn pod_path(namespace: &str, index: usize) -> String {
    format!("{}/{}", pods_path(namespace), pod_name(index))
}

/// Creates an object that has nothing but a name.
pub async fn create_named(client: &Client, collection: &str, name: &str) -> Result<Value> {
    client
        .write(
            Method::POST,
            collection,
            &json!({"metadata": {"name": name}}),
        )
        .await
}

/// Fills a namespace with `count` pods, written as a ReplicaSet's controller and a kubelet write
/// them.
pub async fn create_pods(client: &Client, namespace: &str, count: usize) -> Result<()> {
    create_named(
        client,
        &format!("/api/v1/namespaces/{namespace}/serviceaccounts"),
        "storefront",
    )
    .await?;
    let mut pod: Value = serde_json::from_str(POD)?;
    pod["metadata"]["ownerReferences"] = json!([create_owner(client, namespace, &pod).await?]);
    let pod = &pod;
    let create = |index| async move {
        let mut pod = pod.clone();
        pod["metadata"]["name"] = pod_name(index).into();
        let path = format!(
            "{}?fieldManager=kube-controller-manager",
            pods_path(namespace)
        );
        let created = client.write(Method::POST, &path, &pod).await?;
        let path = format!("{}/status?fieldManager=kubelet", pod_path(namespace, index));
        client
            .write(Method::PATCH, &path, &running_status(index, &created)?)
            .await
            .map(drop)
    };
    stream::iter(0..count)
        .map(create)
        .buffer_unordered(8)
        .try_collect()
        .await
}

/// Returns a reference to a new ReplicaSet. It selects no pod and controls none, so it deletes
/// none.
async fn create_owner(client: &Client, namespace: &str, pod: &Value) -> Result<Value> {
    let labels = json!({"selects": "nothing"});
    let owner = json!({
        "metadata": {"name": OWNER},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        },
    });
    let path = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
    let uid = &client.write(Method::POST, &path, &owner).await?["metadata"]["uid"];
    Ok(json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": OWNER, "uid": uid,
        "controller": false, "blockOwnerDeletion": true,
    }))
}

fn running_status(index: usize, pod: &Value) -> Result<Value> {
    let field = |name: &str| pod["metadata"][name].as_str().unwrap_or_default();
    let status = STATUS
        .replace(
            "$POD_IP",
            &format!("10.244.{}.{}", index / 30 % 256, index % 30 + 2),
        )
        .replace("$HOST_IP", &format!("192.0.2.{}", index / 30 % 256))
        .replace("$CONTAINER_ID", &field("uid").replace('-', "").repeat(2))
        .replace("$TIME", field("creationTimestamp"));
    Ok(serde_json::from_str(&status)?)
}
