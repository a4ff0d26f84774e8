//! What a tenant's own API groups are called on the host. All of this is stored there, and must not
//! change.

use super::tenant::TenantName;

/// kubectl takes the first group that has a resource, by the alphabet. With this in front, the
/// host's own `certificates` still come before a tenant's. It is short because a quota's key must
/// hold the whole group in 63 characters.
const SORTED_LAST: &str = "zz.";

/// The version in which the host's controllers read a kind that has a conversion webhook. They take
/// the highest, and the gateway answers for this one by itself. So a tenant's broken webhook cannot
/// hold up the deletion of every namespace on the host.
pub(crate) const HIDDEN_VERSION: &str = "v9999";

/// The groups with a dot that no tenant can take. Adding one would change what stored roles and
/// owner references mean.
const RESERVED: [&str; 27] = [
    "admission.k8s.io",
    "admissionregistration.k8s.io",
    "apidiscovery.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "custom.metrics.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "external.metrics.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "imagepolicy.k8s.io",
    "internal.apiserver.k8s.io",
    "kubeveil.dev",
    "lifecycle.k8s.io",
    "meta.k8s.io",
    "metrics.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Whether Kubernetes or kubeveil serves this group, so that it has one name everywhere. A CRD's
/// group needs a dot.
pub(crate) fn is_reserved_group(group: &str) -> bool {
    !group.contains('.') || RESERVED.contains(&group)
}

/// What the host's names for a tenant's groups start with. For the tenant `acme`, `example.com` is
/// `zz.acme--example.com`. The end stays, so the host asks for approval of a `k8s.io` group as usual.
pub(crate) fn group_prefix(tenant: &TenantName) -> String {
    format!("{SORTED_LAST}{}", tenant.namespace_prefix())
}

/// What follows an `apiVersion` in a CEL rule, to take the prefix off. Its spelling tells it from what
/// a person would write, and has nothing that JSON or YAML would escape.
pub(crate) fn cel_without_prefix(tenant: &TenantName) -> String {
    format!(".substring({:#012x})", group_prefix(tenant).len())
}

/// The tenant of a host group, and its own name for the group.
pub(crate) fn owner_of_group(host_group: &str) -> Option<(TenantName, &str)> {
    let prefixed = host_group.strip_prefix(SORTED_LAST)?;
    let tenant = TenantName::of_namespace(prefixed)?;
    let group = prefixed.strip_prefix(&tenant.namespace_prefix())?;
    Some((tenant, group))
}

/// The tenant of a CRD, by the host's name for it.
pub(crate) fn owner_of_definition(host_name: &str) -> Option<TenantName> {
    Some(owner_of_group(host_name.split_once('.')?.1)?.0)
}

/// The host's name for a tenant's CRD, whose own name is `PLURAL.GROUP`.
pub(crate) fn definition_to_host(tenant: &TenantName, name: &str) -> String {
    let (plural, group) = name.split_once('.').unwrap_or((name, ""));
    format!("{plural}.{}{group}", group_prefix(tenant))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let acme = "acme".parse().unwrap();
        let host_name = definition_to_host(&acme, "widgets.a--b.example.com");
        assert_eq!(host_name, "widgets.zz.acme--a--b.example.com");
        assert_eq!(owner_of_definition(&host_name), Some(acme.clone()));
        assert_eq!(owner_of_group("zz.acme--a--b.io"), Some((acme, "a--b.io")));
    }

    #[test]
    fn no_name_leads_out_of_its_tenant() {
        let acme = "acme".parse().unwrap();
        for name in [
            "",
            "pods",
            "a.zz.other--b.io",
            "zz.other--b.io",
            ".",
            "a.-b.io",
        ] {
            let owner = owner_of_definition(&definition_to_host(&acme, name));
            assert_eq!(owner.as_ref(), Some(&acme), "{name}");
        }
        assert_eq!(owner_of_definition("widgets.zz.example.com"), None);
    }
}
