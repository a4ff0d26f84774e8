//! A tenant's name, and the prefix that it gives the tenant's namespaces on the host.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use kubeveil_program::dns_names;

const MAX_LENGTH: usize = 30;
const SEPARATOR: &str = "--";

/// A tenant's name: a DNS label of at most 30 characters, without `--`. Clones are cheap.
///
/// Under these rules no tenant's namespace prefix starts with another's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantName(Arc<str>);

/// A text that is no [`TenantName`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "a tenant's name has 1 to {MAX_LENGTH} lower-case letters, digits and single inner hyphens, \
     like team-a"
)]
#[non_exhaustive]
pub struct InvalidTenantName;

impl TenantName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The tenant whose prefix a host namespace has, whether or not that tenant exists.
    pub fn of_namespace(host_namespace: &str) -> Option<Self> {
        Self::prefix_of(host_namespace)?.parse().ok()
    }

    /// What stands before the separator in a host namespace's name. It may be no tenant's name.
    pub(crate) fn prefix_of(host_namespace: &str) -> Option<&str> {
        host_namespace
            .split_once(SEPARATOR)
            .map(|(prefix, _)| prefix)
    }

    /// What the host's names for this tenant's namespaces start with.
    pub fn namespace_prefix(&self) -> String {
        format!("{self}{SEPARATOR}")
    }
}

impl FromStr for TenantName {
    type Err = InvalidTenantName;

    fn from_str(name: &str) -> Result<Self, InvalidTenantName> {
        (name.len() <= MAX_LENGTH && dns_names::is_label(name) && !name.contains(SEPARATOR))
            .then(|| Self(name.into()))
            .ok_or(InvalidTenantName)
    }
}

impl Borrow<str> for TenantName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TenantName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labels_without_the_separator_are_names() {
        for name in ["a", "team-a", "7", &"x".repeat(30)] {
            assert_eq!(name.parse::<TenantName>().unwrap().as_str(), name);
        }
        for name in [
            "",
            "a--b",
            "-a",
            "a-",
            "A",
            "a.b",
            "a:b",
            "a/b",
            "é",
            &"x".repeat(31),
        ] {
            assert!(name.parse::<TenantName>().is_err(), "{name}");
        }
    }

    #[test]
    fn the_first_separator_decides_the_owner() {
        let owner = |namespace| TenantName::of_namespace(namespace).map(|name| name.to_string());
        assert_eq!(owner("a-b--c--d").as_deref(), Some("a-b"));
        assert_eq!(owner("a---b").as_deref(), Some("a"));
        assert_eq!(owner("kube-system"), None);
    }
}
