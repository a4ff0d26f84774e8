//! What the benchmarks, the capture command and the load harness share.

#![forbid(unsafe_code)]

mod captures;
mod client;
mod endpoint;
mod kubeconfig;
mod local;
pub mod workload;

pub use crate::captures::Capture;
pub use crate::client::{Client, JSON, PROTOBUF, RequestBody, TABLE};
pub use crate::endpoint::{Endpoint, Login};
pub use crate::local::LocalCluster;
