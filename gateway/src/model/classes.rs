//! What a tenant's own classes, and the DNS names that it may not claim, are called on the host. All
//! of this is stored there, and must not change.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

use kubeveil_program::dns_names;
use kubeveil_translate::ClassKind;

use super::api_groups::{group_prefix, owner_of_group};
use super::tenant::{Allow, TenantName};

/// Only Kubernetes' own PriorityClasses can start with this.
pub(crate) const SYSTEM_PREFIX: &str = "system-";

/// Marks a PriorityClass of the host's whose name means another one to the tenant. A pod's class
/// cannot change, so it must be written back as it was stored.
const HOSTS_CLASS: &str = "host:";

/// The classes that the host has now, tenants' own included.
pub(crate) trait KnownClasses: Debug + Send + Sync {
    fn exists(&self, kind: ClassKind, host_name: &str) -> bool;
}

/// The part of a tenant's name map that concerns classes. For the tenant `acme`, its class `fast` is
/// `zz.acme--fast`, and `shop.example` is masked as `shop-0example.acme--masked.invalid`.
#[derive(Debug)]
pub(crate) struct ClassNames {
    known: Arc<dyn KnownClasses>,
    allow: Allow,
    prefix: String,
    mask: String,
}

impl ClassNames {
    pub(crate) fn new(tenant: &TenantName, allow: &Allow, known: Arc<dyn KnownClasses>) -> Self {
        Self {
            known,
            allow: allow.clone(),
            prefix: group_prefix(tenant),
            mask: format!(".{}masked.invalid", tenant.namespace_prefix()),
        }
    }

    pub(crate) fn owns(&self, kind: ClassKind, name: &str) -> bool {
        self.known.exists(kind, &self.own(name))
    }

    /// Whether the name means a class of the host's. One that the tenant had first stays its own.
    pub(crate) fn is_the_hosts(&self, kind: ClassKind, name: &str) -> bool {
        owner_of_group(name).is_none() && self.known.exists(kind, name) && !self.owns(kind, name)
    }

    /// A workload may come before its PriorityClass, so an unknown one is taken for the tenant's. An
    /// unknown IngressClass is taken for the host's, whose controllers need no object for theirs.
    pub(super) fn class_to_host<'a>(&self, kind: ClassKind, name: &'a str) -> Cow<'a, str> {
        let is_own = match (kind, name.strip_prefix(HOSTS_CLASS)) {
            // The host's answer would tell whether another tenant has that class, and its value.
            (ClassKind::Priority, Some(other))
                if owner_of_group(other).is_some() && !other.starts_with(&self.prefix) =>
            {
                true
            }
            (ClassKind::Priority, Some(hosts)) => return hosts.into(),
            (ClassKind::Priority, None) => !self.is_hosts_priority(name),
            _ => self.owns(kind, name),
        };
        if is_own {
            self.own(name).into()
        } else {
            name.into()
        }
    }

    pub(super) fn class_to_virtual<'a>(&self, kind: ClassKind, name: &'a str) -> Cow<'a, str> {
        match (kind, name.strip_prefix(&self.prefix)) {
            (ClassKind::Priority, Some(own)) if !self.is_hosts_priority(own) => own.into(),
            (ClassKind::Priority, None) if self.is_hosts_priority(name) => name.into(),
            (ClassKind::Priority, _) => [HOSTS_CLASS, name].concat().into(),
            (_, own) => own.unwrap_or(name).into(),
        }
    }

    /// What is no DNS name stays as it is, for the host to refuse.
    pub(super) fn mask<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        let (wildcard, name) = domain.split_at(if domain.starts_with("*.") { 2 } else { 0 });
        let may_appear = self.allow.has_ingress_host(domain) && !domain.ends_with(&self.mask);
        if may_appear || !dns_names::is_subdomain(name) {
            return domain.into();
        }
        let label = name.replace('-', "-1").replace('.', "-0");
        [wildcard, &label, &self.mask].concat().into()
    }

    pub(super) fn unmask<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        match domain.strip_suffix(&self.mask) {
            Some(label) => label.replace("-0", ".").replace("-1", "-").into(),
            None => domain.into(),
        }
    }

    /// `None` if a message or a Table's cell has no masked name.
    pub(super) fn unmask_text(&self, text: &str) -> Option<String> {
        let is_boundary = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
        let pieces = text.split_inclusive(is_boundary).map(|piece| {
            let (word, rest) = piece.split_at(piece.trim_end_matches(is_boundary).len());
            self.unmask(word).into_owned() + rest
        });
        text.contains(&self.mask).then(|| pieces.collect())
    }

    fn is_hosts_priority(&self, name: &str) -> bool {
        name.starts_with(SYSTEM_PREFIX) || self.is_the_hosts(ClassKind::Priority, name)
    }

    fn own(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }
}
