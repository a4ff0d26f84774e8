//! What things are called on the host. All of these names are stored there, and must not change.

use std::borrow::Cow;

use kubeveil_translate::{Error, NameMap, PrefixMap};

use super::tenant::TenantName;

/// The namespace of the gateway's own state.
pub(crate) const SYSTEM_NAMESPACE: &str = "kubeveil-system";
/// The manager of every field that the gateway sets for itself.
pub(crate) const FIELD_MANAGER: &str = "kubeveil";
/// The ClusterRole of tenants' admins.
pub(crate) const ADMIN_CLUSTER_ROLE: &str = "kubeveil-tenant-admin";
pub(crate) const CLUSTER_ADMIN: &str = "cluster-admin";
/// The host's roles that a RoleBinding refers to as they are.
pub(crate) const SHARED_ROLES: &[&str] =
    &["admin", "edit", "view", CLUSTER_ADMIN, ADMIN_CLUSTER_ROLE];
pub(crate) const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";
/// A name that looks like a stored object's, and that no tenant's can have.
pub(crate) const NO_STORED_OBJECT: &str = "kubeveil-object:none";

const STORED: &str = "kubeveil-object:";
const DERIVED: &str = "kubeveil-role:";

/// A tenant's name map: the prefixes of [`PrefixMap`], and one for the ClusterRoles that its
/// RoleBindings refer to. For the tenant `acme`, the role `reader` is `kubeveil-role:acme:reader`.
#[derive(Debug)]
pub(crate) struct TenantNames {
    prefixes: PrefixMap,
    role_prefix: String,
}

impl TenantNames {
    pub(crate) fn of(tenant: &TenantName) -> Result<Self, Error> {
        Ok(Self {
            prefixes: PrefixMap::new(tenant.as_str())?,
            role_prefix: derived_prefix(tenant),
        })
    }
}

impl NameMap for TenantNames {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        self.prefixes.namespace_to_host(namespace)
    }

    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        self.prefixes.namespace_to_virtual(namespace)
    }

    fn subject_to_host(&self, subject: &str) -> String {
        self.prefixes.subject_to_host(subject)
    }

    fn subject_to_virtual<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        self.prefixes.subject_to_virtual(subject)
    }

    fn cluster_role_to_host(&self, role: &str) -> String {
        if role.is_empty() || SHARED_ROLES.contains(&role) {
            role.to_owned()
        } else {
            [&self.role_prefix, role].concat()
        }
    }

    fn cluster_role_to_virtual<'a>(&'a self, role: &'a str) -> &'a str {
        role.strip_prefix(&self.role_prefix).unwrap_or(role)
    }

    fn confining_label(&self) -> Option<(&str, &str)> {
        self.prefixes.confining_label()
    }

    fn text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.prefixes.text_to_virtual(text);
        if text.contains(&self.role_prefix) {
            text.replace(&self.role_prefix, "").into()
        } else {
            text
        }
    }

    /// The role prefix has the tenant's name before a colon, as that of users has.
    fn may_mention_host(&self, bytes: &[u8]) -> bool {
        self.prefixes.may_mention_host(bytes)
    }
}

/// The namespace and name in a service account's user name.
pub(crate) fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')
}

/// What the names of a tenant's stored objects start with.
pub(crate) fn stored_prefix(tenant: &TenantName) -> String {
    format!("{STORED}{tenant}:")
}

/// What the names of the ClusterRoles that are derived from a tenant's own start with.
pub(crate) fn derived_prefix(tenant: &TenantName) -> String {
    format!("{DERIVED}{tenant}:")
}

pub(crate) fn is_stored(host_name: &str) -> bool {
    host_name.starts_with(STORED)
}

/// The tenant of a stored object or a derived ClusterRole.
pub(crate) fn owner_of(host_name: &str) -> Option<TenantName> {
    let rest = host_name
        .strip_prefix(STORED)
        .or_else(|| host_name.strip_prefix(DERIVED))?;
    let (tenant, _) = rest.split_once(':')?;
    tenant.parse().ok()
}
