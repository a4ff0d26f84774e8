//! The gateway, end to end. All modules share one control plane and one gateway.

#![allow(
    clippy::unwrap_used,
    reason = "a panic is how a test's helper fails it"
)]

mod adoption;
mod backups;
mod budgets;
mod certificates;
mod chart;
mod classes;
mod cli;
mod custom_resources;
mod discovery;
mod doctor;
mod encodings;
mod host_isolation;
mod identity;
mod informers;
mod ingress_hosts;
mod isolation;
mod kubelet;
mod limits;
mod lists;
mod metrics;
mod model;
mod namespace_labels;
mod namespaces;
mod observability;
mod offboarding;
mod oidc;
mod operator;
mod own_kinds;
mod own_limits;
mod own_webhooks;
mod parity;
mod pod_view;
mod previews;
mod public_charts;
mod quota;
mod reload;
mod removal;
mod replicas;
mod results;
mod reviews;
mod role_bindings;
mod roles;
mod rules;
mod shared_watches;
mod shares;
mod sleep;
mod standard_objects;
mod support;
mod templates;
mod upgrade;
mod usage;
mod watches;
mod wide;
mod wire_guards;
