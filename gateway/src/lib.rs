//! The kubeveil gateway: each tenant gets its own view of one shared Kubernetes cluster.
//!
//! This library holds the [`Tenant`] resource, for programs that manage tenants, and the `kubeveil`
//! command as [`run`]. To embed the proxy itself, use the crate `kubeveil-proxy`.

#![forbid(unsafe_code)]

// The floors, from the top. A module imports only from those below it.

mod cli;

mod serve;

mod admission;
mod api;
mod dns;
mod reconcile;

mod kinds;

mod guards;
mod pki;
mod quota;
mod relay;

mod directory;

mod host;

mod model;

pub use crate::cli::run;
pub use crate::model::crd_budget::CrdBudget;
pub use crate::model::tenant::{
    Access, Allow, ContainerDefaults, CopyKind, CopySource, Exemption, InvalidTenantName,
    Placement, PodSecurity, Quantities, Restrictions, ServiceAccountRef, Tenant, TenantName,
    TenantSpec, TenantStatus, Toleration,
};
