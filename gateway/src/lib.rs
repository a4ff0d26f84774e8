//! The kubeveil gateway: each tenant gets its own view of one shared Kubernetes cluster.
//!
//! This library holds the [`Tenant`] resource, for programs that manage tenants, and the `kubeveil`
//! command as [`run`]. To embed the proxy itself, use the crate `kubeveil-proxy`.

#![forbid(unsafe_code)]

mod admission;
mod api;
mod cli;
mod config;
mod credential;
mod directory;
mod dns;
mod host;
mod oidc;
mod pki;
mod provision;
mod quota;
mod reconcile;
mod roles;
mod serve;
mod tenant;
mod upgrade;

pub use crate::cli::run;
pub use crate::tenant::{
    Access, Allow, ContainerDefaults, Exemption, InvalidTenantName, PodSecurity, Quantities,
    ServiceAccountRef, Tenant, TenantName, TenantSpec, TenantStatus,
};
