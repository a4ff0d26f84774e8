//! The work by which the compiler learns what a gateway mostly does. What is not done here is
//! compiled for size.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use kubeveil_benches::workload::{self, NAMESPACE, TENANT, pods_path};
use kubeveil_benches::{Client, Endpoint, JSON, PROTOBUF, RequestBody, TABLE};
use serde_json::json;

use crate::compare::{Caller, Load};
use crate::drive::Operation;
use crate::gateway::{self, Gateway};
use crate::stand_in::StandIn;

const YAML: &str = "application/yaml";
/// Training must count each request against a rate, as serving does, and never be refused.
const HIGH_RATE_LIMIT: &str = "--tenant-qps=1000000";

/// How often each load runs.
const LOADS: [(Load, usize); 7] = [
    (Load::Get, 20_000),
    (Load::Write, 5000),
    (Load::Watch, 40),
    (Load::List, 20),
    (Load::ProtobufList, 20),
    (Load::Handshake, 300),
    (Load::Tunnel, 4),
];
/// The stand-in does not have this namespace, so a real API server answers for it.
const REAL_NAMESPACE: &str = "training";
const REAL_ROUNDS: usize = 100;

pub(crate) async fn run(launch: &gateway::Options) -> Result<()> {
    let stand_in = StandIn::start().await?;
    let gateway = Gateway::start(launch, &stand_in.admin, &[HIGH_RATE_LIMIT]).await?;
    let tenant = gateway.create_workload_tenant().await?;

    for (load, count) in LOADS {
        let caller = &Caller::connect(load, &tenant, NAMESPACE).await?;
        // A request alone takes other branches than one of many.
        for in_flight in [1, 16] {
            let operations = stream::iter(0..count / 2).map(Ok);
            operations
                .try_for_each_concurrent(in_flight, |number| caller.perform(number))
                .await?;
        }
    }

    let client = Client::connect(&tenant).await?;
    let large_list = client
        .request(Method::GET, &pods_path(NAMESPACE))
        .header(ACCEPT_ENCODING, "gzip");
    read(&client, large_list).await?;
    client.get(&pods_path(NAMESPACE), YAML).await?;
    everyday_calls(&tenant, &stand_in.admin).await?;
    gateway.stop().await
}

/// What kubectl, Helm and operators do, in each encoding, with watches open.
async fn everyday_calls(tenant: &Endpoint, host: &Endpoint) -> Result<()> {
    let admin = Client::connect(tenant).await?;
    workload::create_named(&admin, "/api/v1/namespaces", REAL_NAMESPACE).await?;
    let namespace = format!("/api/v1/namespaces/{REAL_NAMESPACE}");
    let maps = format!("{namespace}/configmaps");
    let collections = [&*maps, "/api/v1/configmaps"];

    let mut watches = Vec::new();
    for collection in collections {
        for accept in [JSON, PROTOBUF] {
            watches.push(
                admin
                    .open(&format!("{collection}?watch=true"), accept)
                    .await?,
            );
        }
    }

    // Only the host may write a pod's status.
    let on_host = format!("{TENANT}--{REAL_NAMESPACE}");
    workload::create_pods(&Client::connect(host).await?, &on_host, 20).await?;
    for round in 0..REAL_ROUNDS {
        let map = format!("{maps}/map-{round}");
        workload::create_named(&admin, &maps, &format!("map-{round}")).await?;
        admin
            .write(Method::PATCH, &map, &json!({"data": {"a": "b"}}))
            .await?;
        for accept in [JSON, PROTOBUF, TABLE, "application/json, */*"] {
            admin.get(&format!("{map}?timeout=32s"), accept).await?;
            for collection in collections {
                admin
                    .get(&format!("{collection}?limit=500"), accept)
                    .await?;
            }
        }
        let stored = admin.get(&map, PROTOBUF).await?;
        let update = admin
            .request(Method::PUT, &map)
            .header(CONTENT_TYPE, "application/vnd.kubernetes.protobuf")
            .header(ACCEPT, PROTOBUF);
        admin
            .succeed(update.body(stored.into())?)
            .await?
            .collect()
            .await?;
        admin.get("/apis", JSON).await?;
        read(&admin, admin.request(Method::DELETE, &map)).await?;
    }
    admin.get("/api/v1/pods", PROTOBUF).await?;
    admin.get("/api/v1/pods", JSON).await?;
    Ok(())
}

async fn read(client: &Client, request: http::request::Builder) -> Result<()> {
    let body = client
        .succeed(request.body(RequestBody::default())?)
        .await?;
    body.collect().await?;
    Ok(())
}
