//! What things are called on the host. All of these names are stored there, and must not change.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::Subject;
use kubeveil_translate::{ClassKind, Error, NameMap, PrefixMap};

use super::api_groups::{group_prefix, is_reserved_group};
use super::classes::ClassNames;
use super::listed_names::{ListedNames, shortened};
use super::tenant::{Tenant, TenantName};

/// The namespace of the gateway's own state.
pub(crate) const SYSTEM_NAMESPACE: &str = "kubeveil-system";
/// The manager of every field that the gateway sets for itself.
pub(crate) const FIELD_MANAGER: &str = "kubeveil";
/// The ClusterRole of tenants' admins.
pub(crate) const ADMIN_CLUSTER_ROLE: &str = "kubeveil-tenant-admin";
pub(crate) const CLUSTER_ADMIN: &str = "cluster-admin";
/// A Role in `kube-system`, which is made when it is first needed.
pub(crate) const AUTHENTICATION_READER: &str = "extension-apiserver-authentication-reader";
/// The host's roles that a RoleBinding refers to as they are.
pub(crate) const HOSTS_ROLES: &[&str] = &["admin", "edit", "view", ADMIN_CLUSTER_ROLE];

/// The roles into which others aggregate. Each includes those after it.
pub(crate) const AGGREGATING_ROLES: [&str; 3] = ["admin", "edit", "view"];

pub(crate) const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";
/// A name that looks like a stored object's, and that no tenant's can have.
pub(crate) const NO_STORED_OBJECT: &str = "kubeveil-object:none";

const STORED: &str = "kubeveil-object:";
const DERIVED: &str = "kubeveil-role:";
const KINDS: &str = "kubeveil-kinds:";
/// Marks a group of the host's whose name means another group to the tenant. It reads back as it was
/// stored, for an owner reference that changed its meaning would get its dependent deleted.
const HOSTS_GROUP: &str = "host:";

/// A tenant's name map: the prefixes of [`PrefixMap`], and one for the ClusterRoles that its
/// RoleBindings refer to. For the tenant `acme`, the role `reader` is `kubeveil-role:acme:reader`. Its own API
/// groups have the prefix of [`group_prefix`].
#[derive(Clone, Debug)]
pub(crate) struct TenantNames {
    prefixes: Arc<PrefixMap>,
    namespace_prefix: String,
    /// `None` for most tenants, whose namespaces the prefix alone maps.
    listed: Option<Arc<ListedNames>>,
    role_prefix: String,
    group_prefix: String,
    /// The host's API groups that the tenant uses under their own names.
    shared_groups: Arc<[String]>,
    /// `None` without a host, whose classes decide what a name means.
    classes: Option<Arc<ClassNames>>,
}

impl TenantNames {
    /// For a tenant with which the host shares no API group. It knows adopted namespaces, and long
    /// names, only after [`Self::listing`].
    pub(crate) fn of(tenant: &TenantName) -> Result<Self, Error> {
        Ok(Self {
            prefixes: Arc::new(PrefixMap::new(tenant.as_str())?),
            namespace_prefix: tenant.namespace_prefix(),
            listed: None,
            role_prefix: derived_prefix(tenant),
            group_prefix: group_prefix(tenant),
            shared_groups: Arc::default(),
            classes: None,
        })
    }

    /// With the namespaces that the Tenant's status lists.
    pub(crate) fn listing(self, tenant: &Tenant) -> Self {
        let listed = ListedNames::of(&self.namespace_prefix, tenant).map(Arc::new);
        Self { listed, ..self }
    }

    /// For one call on a Namespace. It can map back the first long name that it has mapped, though
    /// the Tenant does not list that yet.
    pub(crate) fn learning(self) -> Self {
        let listed = self.listed.as_deref().cloned().unwrap_or_default();
        Self {
            listed: Some(listed.learning().into()),
            ..self
        }
    }

    /// The namespaces that have the same name on both sides.
    pub(crate) fn adopted(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.listed
            .as_ref()
            .map_or(&NONE, |listed| listed.adopted())
    }

    /// Whether the Tenant must list this name before a namespace can have it.
    pub(crate) fn is_long(&self, namespace: &str) -> bool {
        !self.adopted().contains(namespace)
            && shortened(&self.namespace_prefix, namespace).is_some()
    }

    pub(crate) fn host_namespace(&self, namespace: &str) -> String {
        if self.adopted().contains(namespace) {
            return namespace.into();
        }
        let Some(host_name) = shortened(&self.namespace_prefix, namespace) else {
            return [&self.namespace_prefix, namespace].concat();
        };
        if let Some(listed) = &self.listed {
            listed.learn(&host_name, namespace);
        }
        host_name
    }

    fn prefixed_text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.listed.as_ref().map(|listed| listed.lengthen(text)) {
            Some(Cow::Owned(text)) => self.prefixes.text_to_virtual(&text).into_owned().into(),
            _ => self.prefixes.text_to_virtual(text),
        }
    }

    pub(crate) fn sharing(&self, shared_groups: Arc<[String]>) -> Self {
        Self {
            shared_groups,
            ..self.clone()
        }
    }

    pub(crate) fn with_classes(self, classes: Arc<ClassNames>) -> Self {
        Self {
            classes: Some(classes),
            ..self
        }
    }

    fn keeps_its_name(&self, group: &str) -> bool {
        is_reserved_group(group) || self.shared_groups.iter().any(|shared| shared == group)
    }
}

impl NameMap for TenantNames {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        Some(self.host_namespace(namespace))
    }

    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        let unprefixed = self.prefixes.namespace_to_virtual(namespace);
        match &self.listed {
            None => unprefixed,
            Some(listed) => listed.to_virtual(namespace, unprefixed),
        }
    }

    fn subject_to_host(&self, subject: &str) -> String {
        self.prefixes.subject_to_host(subject)
    }

    fn subject_to_virtual<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        self.prefixes.subject_to_virtual(subject)
    }

    fn cluster_role_to_host(&self, role: &str) -> String {
        if role.is_empty() || HOSTS_ROLES.contains(&role) {
            role.to_owned()
        } else {
            [&self.role_prefix, role].concat()
        }
    }

    fn cluster_role_to_virtual<'a>(&'a self, role: &'a str) -> &'a str {
        role.strip_prefix(&self.role_prefix).unwrap_or(role)
    }

    fn api_group_to_host<'a>(&self, group: &'a str) -> Cow<'a, str> {
        if self.keeps_its_name(group) {
            return group.into();
        }
        match group.strip_prefix(HOSTS_GROUP) {
            Some(hosts) => hosts.into(),
            None => [&self.group_prefix, group].concat().into(),
        }
    }

    fn api_group_to_virtual<'a>(&self, group: &'a str) -> Cow<'a, str> {
        match group.strip_prefix(&self.group_prefix) {
            Some(own) if !self.keeps_its_name(own) => own.into(),
            None if self.keeps_its_name(group) => group.into(),
            _ => [HOSTS_GROUP, group].concat().into(),
        }
    }

    fn class_to_host<'a>(&self, kind: ClassKind, class: &'a str) -> Cow<'a, str> {
        self.classes
            .as_ref()
            .map_or(class.into(), |names| names.class_to_host(kind, class))
    }

    fn class_to_virtual<'a>(&self, kind: ClassKind, class: &'a str) -> Cow<'a, str> {
        self.classes
            .as_ref()
            .map_or(class.into(), |names| names.class_to_virtual(kind, class))
    }

    fn domain_to_host<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        self.classes
            .as_ref()
            .map_or(domain.into(), |names| names.mask(domain))
    }

    fn domain_to_virtual<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        self.classes
            .as_ref()
            .map_or(domain.into(), |names| names.unmask(domain))
    }

    fn confining_label(&self) -> Option<(&str, &str)> {
        self.prefixes.confining_label()
    }

    fn text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if let Some(unmasked) = self
            .classes
            .as_ref()
            .and_then(|names| names.unmask_text(text))
        {
            return unmasked.replace(&self.group_prefix, "").into();
        }
        // A group's prefix goes first, since it ends like that of a namespace.
        let prefixes = [&self.group_prefix, &self.role_prefix];
        if !prefixes.iter().any(|prefix| text.contains(*prefix)) {
            return self.prefixed_text_to_virtual(text);
        }
        let text = text.replace(prefixes[0], "").replace(prefixes[1], "");
        self.prefixed_text_to_virtual(&text).into_owned().into()
    }

    /// Our prefixes end as those of users and of namespaces do.
    fn may_mention_host(&self, bytes: &[u8]) -> bool {
        self.prefixes.may_mention_host(bytes)
    }
}

/// The namespace and name in a service account's user name.
pub(crate) fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')
}

/// The namespace whose service accounts, or one of them, a subject of a binding names. `within` is
/// the binding's own namespace.
pub(crate) fn namespace_of_subject<'a>(subject: &'a Subject, within: &'a str) -> Option<&'a str> {
    let form = match &*subject.kind {
        "ServiceAccount" => {
            let named = subject.namespace.as_deref().filter(|name| !name.is_empty());
            return named.unwrap_or(within).split(':').next();
        }
        "User" => SERVICE_ACCOUNT_PREFIX,
        _ => "system:serviceaccounts:",
    };
    subject.name.strip_prefix(form)?.split(':').next()
}

/// What the names of a tenant's stored objects start with.
pub(crate) fn stored_prefix(tenant: &TenantName) -> String {
    format!("{STORED}{tenant}:")
}

/// What the names of the ClusterRoles that are derived from a tenant's own start with.
pub(crate) fn derived_prefix(tenant: &TenantName) -> String {
    format!("{DERIVED}{tenant}:")
}

/// The ClusterRole for calls on a tenant's own kinds that name no namespace, and its binding. The one
/// subject is the group of this name, which only the gateway can give a caller.
pub(crate) fn kinds_role(tenant: &TenantName) -> String {
    format!("{KINDS}{tenant}:cluster")
}

pub(crate) fn is_stored(host_name: &str) -> bool {
    host_name.starts_with(STORED)
}

/// The tenant of a stored object or a derived ClusterRole.
pub(crate) fn owner_of(host_name: &str) -> Option<TenantName> {
    let mut prefixes = [STORED, DERIVED, KINDS].into_iter();
    let rest = prefixes.find_map(|prefix| host_name.strip_prefix(prefix))?;
    let (tenant, _) = rest.split_once(':')?;
    tenant.parse().ok()
}
