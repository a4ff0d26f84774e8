//! The namespaces that a prefix cannot map: adopted ones, and those whose names are too long. The
//! host's names are stored there, and must not change.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use kubeveil_program::dns_names;

use super::admission::short_hash;
use super::tenant::{AdoptionPhase, Tenant};

const MAX_NAME: usize = 63;
const HASH_DIGITS: usize = 16;

/// What a Tenant's status lists.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ListedNames {
    adopted: BTreeSet<String>,
    /// By the host's name.
    long: BTreeMap<String, String>,
    /// Only in a map for one call: the long name that it is about, after the host's.
    asked: Option<OnceLock<(String, String)>>,
}

/// The host's name for a namespace that does not fit behind `prefix`. It has a third hyphen, so no
/// valid name that fits leads to it.
pub(super) fn shortened(prefix: &str, namespace: &str) -> Option<String> {
    if prefix.len() + namespace.len() <= MAX_NAME || !dns_names::is_label(namespace) {
        return None;
    }
    let start = &namespace[..MAX_NAME - prefix.len() - HASH_DIGITS - 2];
    Some(format!(
        "{prefix}-{start}-{}",
        &short_hash(namespace)[..HASH_DIGITS]
    ))
}

impl ListedNames {
    /// `None` if the Tenant lists nothing.
    pub(super) fn of(prefix: &str, tenant: &Tenant) -> Option<Self> {
        let adoptions = tenant.adoptions().iter();
        let adopted = adoptions.filter(|(_, one)| one.phase == AdoptionPhase::Adopted);
        let long = tenant
            .long_names()
            .filter_map(|name| Some((shortened(prefix, name)?, name.into())));
        let listed = Self {
            adopted: adopted.map(|(name, _)| name.clone()).collect(),
            long: long.collect(),
            asked: None,
        };
        (listed != Self::default()).then_some(listed)
    }

    pub(super) fn learning(self) -> Self {
        Self {
            asked: Some(OnceLock::new()),
            ..self
        }
    }

    pub(super) fn learn(&self, host_name: &str, name: &str) {
        if let Some(asked) = &self.asked {
            asked.get_or_init(|| (host_name.into(), name.into()));
        }
    }

    pub(super) fn adopted(&self) -> &BTreeSet<String> {
        &self.adopted
    }

    /// `unprefixed` is the host's name without the tenant's prefix, if it has that.
    pub(super) fn to_virtual<'a>(
        &'a self,
        host_name: &'a str,
        unprefixed: Option<&'a str>,
    ) -> Option<&'a str> {
        let Some(own) = unprefixed else {
            return self.adopted.contains(host_name).then_some(host_name);
        };
        // An adopted namespace has taken this name, and no name can mean two.
        if self.adopted.contains(own) {
            return None;
        }
        let asked = self.asked().filter(|(asked, _)| *asked == host_name);
        let long = self.long.get(host_name).or(asked.map(|(_, name)| name));
        Some(long.map_or(own, String::as_str))
    }

    /// Spells out the long names in a message.
    pub(super) fn lengthen<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        if text.contains("---") {
            for (host_name, name) in self.long.iter().chain(self.asked()) {
                if text.contains(host_name) {
                    text = text.replace(host_name, name).into();
                }
            }
        }
        text
    }

    fn asked(&self) -> Option<(&String, &String)> {
        self.asked
            .as_ref()?
            .get()
            .map(|(host_name, name)| (host_name, name))
    }
}

#[cfg(test)]
mod tests {
    use kubeveil_translate::NameMap;
    use serde_json::json;

    use crate::model::host_names::TenantNames;

    #[test]
    fn stored_format() {
        let long = "a".repeat(63);
        let status = json!({
            "adopted": {"shop": {"uid": "1", "phase": "Adopted"}, "old": {"uid": "2", "phase": "Leaving"}},
            "longNames": {&long: "2027-01-01T00:00:00Z"},
        });
        let tenant = json!({"metadata": {}, "spec": {}, "status": status});
        let tenant = serde_json::from_value(tenant).unwrap();
        let names = TenantNames::of(&"acme".parse().unwrap())
            .unwrap()
            .listing(&tenant);

        let shortened = format!("acme---{}-7d3e74a05d7db15b", &long[..39]);
        let fits = format!("acme--{}", &long[..57]);
        for (name, on_host) in [
            ("shop", "shop"),
            ("old", "acme--old"),
            (&long, &shortened),
            (&long[..57], &fits),
        ] {
            assert_eq!(names.host_namespace(name), on_host);
            assert_eq!(names.namespace_to_virtual(on_host), Some(name));
            assert_eq!(
                names.text_to_virtual(&format!("in {on_host}.")),
                format!("in {name}.")
            );
        }
        for foreign in ["old", "acme--shop", "globex--shop"] {
            assert_eq!(names.namespace_to_virtual(foreign), None);
        }
    }
}
