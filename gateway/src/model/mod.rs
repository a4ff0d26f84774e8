//! What the gateway works with: tenants, configuration, labels and host names. No I/O happens here.

pub(crate) mod admission;
pub(crate) mod api_groups;
pub(crate) mod cel;
pub(crate) mod classes;
pub(crate) mod config;
pub(crate) mod crd_budget;
pub(crate) mod host_names;
pub(crate) mod host_rules;
pub(crate) mod inert;
pub(crate) mod ingress_hosts;
pub(crate) mod labels;
mod listed_names;
pub(crate) mod markers;
pub(crate) mod rbac;
pub(crate) mod schema;
pub(crate) mod selector;
pub(crate) mod stored;
pub(crate) mod tenant;
pub(crate) mod webhook;
pub(crate) mod workload;
