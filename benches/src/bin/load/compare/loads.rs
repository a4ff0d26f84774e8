//! What the clients ask for. Every reply is checked: it must name the namespace once for each pod,
//! as the client spelled it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kubeveil_benches::workload::{PODS, pod_path, pods_path};
use kubeveil_benches::{Client, Endpoint, JSON, PROTOBUF};
use memchr::memmem::Finder;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::TlsConnector;

use crate::drive::Operation;
use crate::stand_in::TUNNEL_MIB;

const CONNECTIONS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Load {
    /// One pod
    Get,
    /// 500 pods
    List,
    /// 500 pods, as protobuf
    ProtobufList,
    /// A pod, replaced by itself
    Write,
    /// A burst of 500 events (stand-in only)
    Watch,
    /// A new connection, and one pod
    Handshake,
    /// 16 MiB through an upgraded connection (stand-in only)
    Tunnel,
}

pub(super) struct Plan {
    pub(super) title: &'static str,
    /// What figures are given for, and how many of those one operation is.
    pub(super) unit: (&'static str, usize),
    pub(super) in_flight: usize,
    /// Operations a second, for the stand-in and for a real API server. Two cores keep up with
    /// them.
    pub(super) rates: (f64, Option<f64>),
}

impl Load {
    pub(super) fn plan(self) -> Plan {
        let (title, unit, in_flight, rates) = match self {
            Self::Get => ("One pod", ("request", 1), 16, (2000.0, Some(200.0))),
            Self::List => ("500 pods", ("request", 1), 4, (25.0, Some(5.0))),
            Self::ProtobufList => ("500 pods, protobuf", ("request", 1), 4, (25.0, Some(10.0))),
            Self::Write => ("Write a pod", ("request", 1), 16, (1000.0, Some(50.0))),
            Self::Watch => ("Watch", ("event", PODS), 4, (20.0, None)),
            Self::Handshake => (
                "Handshake and one pod",
                ("connection", 1),
                4,
                (200.0, Some(100.0)),
            ),
            Self::Tunnel => ("Tunnel", ("MiB", TUNNEL_MIB), 2, (8.0, None)),
        };
        Plan {
            title,
            unit,
            in_flight,
            rates,
        }
    }
}

/// One load, aimed at one server.
#[derive(Clone)]
pub(crate) struct Caller(Arc<Prepared>);

struct Prepared {
    load: Load,
    endpoint: Endpoint,
    tls: TlsConnector,
    clients: Vec<Client>,
    path: String,
    pod: Bytes,
    namespace_field: Finder<'static>,
}

impl Caller {
    pub(crate) async fn connect(load: Load, endpoint: &Endpoint, namespace: &str) -> Result<Self> {
        let clients =
            futures_util::future::try_join_all((0..CONNECTIONS).map(|_| Client::connect(endpoint)))
                .await?;
        let pod_path = pod_path(namespace, 0);
        let pod = clients[0].get(&pod_path, JSON).await?;
        let path = match load {
            Load::Get | Load::Write | Load::Handshake => pod_path,
            Load::List | Load::ProtobufList => pods_path(namespace),
            Load::Watch => pods_path(namespace) + "?watch=true",
            Load::Tunnel => pod_path + "/exec?command=tar&stdout=true",
        };
        let field = match load {
            // Field 3 of the metadata.
            Load::ProtobufList => {
                [&[3 << 3 | 2, namespace.len() as u8], namespace.as_bytes()].concat()
            }
            _ => format!(r#""namespace":"{namespace}""#).into(),
        };
        let tls = endpoint.tls(if load == Load::Tunnel {
            "http/1.1"
        } else {
            "h2"
        })?;
        let namespace_field = Finder::new(&field).into_owned();
        Ok(Self(Arc::new(Prepared {
            load,
            endpoint: endpoint.clone(),
            tls,
            clients,
            path,
            pod,
            namespace_field,
        })))
    }
}

impl Operation for Caller {
    async fn perform(&self, number: usize) -> Result<()> {
        let operation = self.0.perform(&self.0.clients[number % CONNECTIONS]);
        tokio::time::timeout(TIMEOUT, operation)
            .await
            .context("a reply did not end")?
    }
}

impl Prepared {
    async fn perform(&self, client: &Client) -> Result<()> {
        match self.load {
            Load::Get => self.check(client.open(&self.path, JSON).await?, 1).await,
            Load::List | Load::Watch => {
                self.check(client.open(&self.path, JSON).await?, PODS).await
            }
            Load::ProtobufList => {
                self.check(client.open(&self.path, PROTOBUF).await?, PODS)
                    .await
            }
            Load::Write => {
                let request = client
                    .request(Method::PUT, &self.path)
                    .header(CONTENT_TYPE, JSON);
                self.check(
                    client
                        .succeed(request.body(self.pod.clone().into())?)
                        .await?,
                    1,
                )
                .await
            }
            Load::Handshake => {
                let fresh = Client::connect_with(&self.endpoint, &self.tls).await?;
                self.check(fresh.open(&self.path, JSON).await?, 1).await
            }
            Load::Tunnel => self.tunnel().await,
        }
    }

    async fn check(&self, mut body: Incoming, pods: usize) -> Result<()> {
        let overlap = self.namespace_field.needle().len() - 1;
        let mut seam = Vec::new();
        let mut found = 0;
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            // Neither side of the seam is long enough to hold the field by itself.
            let (start, rest) = chunk.split_at(overlap.min(chunk.len()));
            seam.extend_from_slice(start);
            found += self
                .namespace_field
                .find_iter(&seam)
                .chain(self.namespace_field.find_iter(&chunk))
                .count();
            seam.extend_from_slice(&rest[rest.len().saturating_sub(overlap)..]);
            seam.drain(..seam.len().saturating_sub(overlap));
        }
        ensure!(
            found == pods,
            "{}: {found} of {pods} pods are in the namespace that was asked for",
            self.path
        );
        Ok(())
    }

    async fn tunnel(&self) -> Result<()> {
        let mut stream = BufReader::with_capacity(64 << 10, self.endpoint.dial(&self.tls).await?);
        let path = &self.path;
        let host = self.endpoint.authority();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
        ensure!(
            head.starts_with("HTTP/1.1 101"),
            "{path}: {}",
            head.lines().next().unwrap_or("no response")
        );
        let expected = (TUNNEL_MIB as u64) << 20;
        let received =
            tokio::io::copy_buf(&mut stream.take(expected), &mut tokio::io::sink()).await?;
        ensure!(
            received == expected,
            "a tunnel ended after {received} of {expected} bytes"
        );
        Ok(())
    }
}
