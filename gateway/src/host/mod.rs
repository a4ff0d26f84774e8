//! The host cluster: one client and one cache for it, and what the gateway installs and records
//! there.

mod api;
mod cache;
mod client;
mod cluster_dns;
mod error;
mod install;
mod manifests;
pub(crate) mod objects;
mod policies;
pub(crate) mod record;
pub(crate) mod resources;
pub(crate) mod revocations;
mod sleep;
mod writable;
mod write;

pub(crate) use self::api::Api;
pub(crate) use self::cache::{Cache, decode};
pub(crate) use self::client::{Client, Host, bound_tenant, resource_of};
pub(crate) use self::cluster_dns::ClusterDns;
pub(crate) use self::error::{HostError, Outcome, poll_until, root_cause, with_deadline};
pub(crate) use self::install::{
    apply_rules, enforces, install, install_definition, keep_rules, needs_upgrade, repair,
    repair_flow_schema, require_installed,
};
pub(crate) use self::manifests::{all_manifests, gateway_rights};
pub(crate) use self::writable::writable_kinds;
pub(crate) use self::write::overwrite;
