//! The messages and services of `plugin.proto`, shared with the syncer. They are no part of this
//! crate's API.

#![allow(missing_docs, reason = "plugin.proto explains each field")]

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use tonic::transport::{Channel, Endpoint, server::TcpIncoming};

include!(concat!(env!("OUT_DIR"), "/remote.VCluster.rs"));
include!(concat!(env!("OUT_DIR"), "/remote.Plugin.rs"));

pub const VERSION: &str = "v1";
/// How long a hook may take.
pub const HOOK_LIMIT: Duration = Duration::from_secs(10);
/// gRPC's usual 4 MiB are too few for the largest objects, once they are escaped as JSON.
pub const MESSAGE_LIMIT: usize = 16 << 20;
/// The metadata with which a plugin may say who asks `IsLeader`.
pub const NAME_HEADER: &str = "kubeveil-plugin";

#[derive(Clone, PartialEq, prost::Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Registration {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub address: String,
    #[prost(message, repeated, tag = "4")]
    pub hooks: Vec<Hook>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Hook {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, repeated, tag = "3")]
    pub types: Vec<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Context {
    #[prost(string, tag = "1")]
    pub virtual_kubeconfig: String,
    #[prost(string, tag = "2")]
    pub host_kubeconfig: String,
    #[prost(string, tag = "3")]
    pub proxy_kubeconfig: String,
    #[prost(string, tag = "4")]
    pub target_namespace: String,
    #[prost(string, tag = "5")]
    pub current_namespace: String,
    #[prost(string, tag = "6")]
    pub options: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LeaderInfo {
    #[prost(bool, tag = "1")]
    pub leader: bool,
    #[prost(string, tag = "2")]
    pub run_id: String,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct MutateRequest {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub object: String,
    #[prost(string, tag = "4")]
    pub hook_type: String,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct MutateResult {
    #[prost(string, tag = "1")]
    pub object: String,
    #[prost(bool, tag = "2")]
    pub mutated: bool,
}

/// Reads `HOST:PORT`. No name is looked up, so no resolver can lead off the machine.
pub fn loopback(address: &str) -> Option<SocketAddr> {
    match address.rsplit_once(':')? {
        (host, port) if host.eq_ignore_ascii_case("localhost") => {
            Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into())
        }
        _ => address
            .parse()
            .ok()
            .filter(|address: &SocketAddr| address.ip().is_loopback()),
    }
}

/// A connection that is made at its first use, and again after each failure.
pub fn channel(address: SocketAddr) -> Result<Channel, tonic::transport::Error> {
    Ok(Endpoint::from_shared(format!("http://{address}"))?.connect_lazy())
}

/// A server's connections. Calls are small, so none should wait for more bytes.
pub fn incoming(listener: tokio::net::TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// What went wrong with a call. For a failed connection, only the innermost cause says that.
pub fn explain(status: &tonic::Status) -> String {
    match std::iter::successors(std::error::Error::source(status), |cause| cause.source()).last() {
        Some(cause) => cause.to_string(),
        None if status.message().is_empty() => status.code().description().to_owned(),
        None => status.message().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_are_read() {
        for good in [
            "localhost:1",
            "LocalHost:1",
            "127.0.0.1:1",
            "127.1.2.3:1",
            "[::1]:1",
        ] {
            assert_eq!(
                loopback(good).map(|address| address.port()),
                Some(1),
                "{good}"
            );
        }
        let bad = [
            "",
            ":1",
            "localhost",
            "localhost:",
            "localhost:70000",
            "0.0.0.0:1",
            "[::]:1",
            "192.0.2.1:1",
        ];
        for bad in bad.into_iter().chain([
            "localhost.example:1",
            "localhost:1@example:1",
            "http://localhost:1",
        ]) {
            assert_eq!(loopback(bad), None, "{bad}");
        }
    }
}
