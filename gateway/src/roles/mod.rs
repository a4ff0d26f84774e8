//! A tenant's own ClusterRoles and ClusterRoleBindings, as the host holds them.
//!
//! What the tenant writes is *stored* as an object of the same kind that says nothing: its content
//! is in annotations. So it keeps its labels, watches and field managers, and can neither grant nor
//! aggregate. What *counts* is derived from it: a ClusterRole that is cut down to the admins'
//! rights, and a RoleBinding in each namespace.

mod clip;
mod content;
mod stored;

use kubeveil_translate::{Error, PrefixMap};

pub(crate) use self::clip::clip;
pub(crate) use self::content::from_protobuf;
pub(crate) use self::stored::{Invalid, content_of, to_stored, to_virtual};
use crate::host::ADMIN_CLUSTER_ROLE;
use crate::tenant::TenantName;

/// On stored objects and derived ClusterRoles, with the tenant's name as the value.
pub(crate) const OWNER_LABEL: &str = "stored.kubeveil.dev/tenant";
pub(crate) const CLUSTER_ADMIN: &str = "cluster-admin";
/// The host's roles that a RoleBinding refers to as they are.
pub(crate) const SHARED_ROLES: &[&str] =
    &["admin", "edit", "view", CLUSTER_ADMIN, ADMIN_CLUSTER_ROLE];
const STORED: &str = "kubeveil-object:";
const DERIVED: &str = "kubeveil-role:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Role,
    Binding,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Role => "ClusterRole",
            Self::Binding => "ClusterRoleBinding",
        }
    }
}

/// The gateway's name map for a tenant.
pub(crate) fn name_map(tenant: &TenantName) -> Result<PrefixMap, Error> {
    Ok(PrefixMap::new(tenant.as_str())?.with_own_cluster_roles(SHARED_ROLES))
}

pub(crate) fn stored_prefix(tenant: &TenantName) -> String {
    format!("{STORED}{tenant}:")
}

pub(crate) fn derived_prefix(tenant: &TenantName) -> String {
    format!("{DERIVED}{tenant}:")
}

pub(crate) fn is_stored(host_name: &str) -> bool {
    host_name.starts_with(STORED)
}

/// The tenant of a stored object or a derived ClusterRole.
pub(crate) fn owner(host_name: &str) -> Option<TenantName> {
    host_name
        .strip_prefix(STORED)
        .or_else(|| host_name.strip_prefix(DERIVED))?
        .split_once(':')?
        .0
        .parse()
        .ok()
}

/// Whether tenants see this ClusterRole of the host: those that every cluster has, and the one of
/// their admins. Any tenant can put the label on a role of its own.
pub(crate) fn is_built_in(host_name: &str, bootstrapping_label: Option<&str>) -> bool {
    host_name == ADMIN_CLUSTER_ROLE
        || (bootstrapping_label == Some("rbac-defaults") && owner(host_name).is_none())
}

/// The label that [`is_built_in`] asks for.
pub(crate) const BOOTSTRAPPING_LABEL: &str = "kubernetes.io/bootstrapping";
