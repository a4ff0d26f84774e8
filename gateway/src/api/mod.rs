//! The API that tenants see: who is calling, what they may do, and what becomes of each call.

mod adoptions;
mod anonymous;
mod authenticate;
mod caller;
mod discovery;
mod engine;
mod expiry;
mod kubeconfigs;
mod oidc;
mod permission;
mod refusals;
mod reviews;
mod router;
mod services;
mod standard;
mod throttles;
mod waking;

pub(crate) use self::router::{TenantApi, Visitor};
pub(crate) use self::services::Services;
