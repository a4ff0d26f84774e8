//! The harness of the end-to-end tests: a real control plane, the real `kubeveil` program, and real
//! clients.
//!
//! The tests of one binary share one [`Host`] and one [`Gateway`], and each makes a [`Tenant`] of
//! its own. Every call blocks, and panics with the cause when it fails. All processes and files go
//! when the test process ends.
//!
//! ```no_run
//! use kubeveil_tests::{Tenant, json};
//!
//! let tenant = Tenant::create();
//! tenant.admin.create_namespace("shop");
//! tenant.admin.post("/api/v1/namespaces/shop/configmaps", &json!({"metadata": {"name": "a"}})).ok();
//! assert_eq!(tenant.admin.kubectl("get configmap a -n shop -o name").ok(), "configmap/a\n");
//!
//! let stored = tenant.stored("/api/v1/namespaces/shop/configmaps/a");
//! assert_eq!(stored["metadata"]["namespace"], tenant.host_namespace("shop"));
//! ```

#![forbid(unsafe_code)]
#![allow(
    clippy::unwrap_used,
    reason = "a panic is how the harness fails a test"
)]

mod client;
mod command;
mod gateway;
pub mod go_client;
mod guards;
mod host;
mod lab;
mod leak;
mod metrics;
mod names;
mod oidc;
pub mod operator;
mod process;
mod release;
mod scratch;
mod tenant;
pub mod tools;
mod wait;
mod webhook;

pub use serde_json::{Value, json};

pub use crate::guards::GuardCase;
pub use crate::{
    client::{Client, Login, Request, Response, Watch, query},
    command::{Output, run},
    gateway::{Gateway, GatewayBuilder},
    host::Host,
    lab::Lab,
    metrics::Metrics,
    names::names,
    oidc::{OidcKey, OidcProvider},
    process::Process,
    release::{Container, Release},
    scratch::{folder, source},
    tenant::Tenant,
    wait::{PATIENCE, block_on, eventually, wait_until},
    webhook::Webhook,
};
