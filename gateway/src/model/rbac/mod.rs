//! Kubernetes' RBAC rules, read as the host's authorizer reads them.

mod action;
mod clip;
mod written;

use kubeveil_controller::Json;
use serde_json::Value;

pub(crate) use self::action::{Action, allows_path};
pub(crate) use self::clip::clip;
pub(crate) use self::written::{in_host_names, narrowed, written_rules};
use super::host_names::{ADMIN_CLUSTER_ROLE, owner_of};

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The two kinds by which a tenant grants rights in all its namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RbacKind {
    Role,
    Binding,
}

/// Whether tenants see this ClusterRole of the host: those that every cluster has, and the one of
/// their admins.
pub(crate) fn is_built_in(role: &Value) -> bool {
    let is_default = role.label("kubernetes.io/bootstrapping") == "rbac-defaults";
    // Any tenant can put that label on a role of its own.
    role.name() == ADMIN_CLUSTER_ROLE || (is_default && owner_of(role.name()).is_none())
}
