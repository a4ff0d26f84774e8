//! The name map that puts a tenant's name in front of its names.

use std::borrow::Cow;

use memchr::memmem::Finder;

use super::{NameMap, namespaces_in_text};
use crate::Error;

/// The gateway's name map: for the tenant `acme`, the namespace `shop` is `acme--shop`, and the
/// user or group `ann` is `kubeveil:acme:ann`.
#[derive(Debug)]
pub struct PrefixMap {
    tenant: String,
    namespace_prefix: String,
    subject_prefix: String,
    /// Finds the tenant's name, which is in both prefixes.
    mention: Finder<'static>,
}

impl PrefixMap {
    /// The label that holds the tenant's name on each of its host namespaces.
    pub const TENANT_LABEL: &'static str = "kubeveil.dev/tenant";

    /// The map for one tenant, whose name is lower-case letters and digits with single hyphens
    /// between them. With any other, one tenant's prefix could start another's.
    pub fn new(tenant: &str) -> Result<Self, Error> {
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };

        if !tenant.split('-').all(is_word) {
            return Err(Error::TenantName(tenant.to_owned()));
        }
        Ok(Self {
            tenant: tenant.to_owned(),
            namespace_prefix: format!("{tenant}--"),
            subject_prefix: format!("kubeveil:{tenant}:"),
            mention: Finder::new(tenant).into_owned(),
        })
    }
}

impl NameMap for PrefixMap {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        Some([&self.namespace_prefix, namespace].concat())
    }

    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        namespace
            .strip_prefix(&self.namespace_prefix)
            .filter(|name| !name.is_empty())
    }

    fn subject_to_host(&self, subject: &str) -> String {
        [&self.subject_prefix, subject].concat()
    }

    fn subject_to_virtual<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        subject.strip_prefix(&self.subject_prefix)
    }

    fn confining_label(&self) -> Option<(&str, &str)> {
        Some((Self::TENANT_LABEL, &self.tenant))
    }

    fn text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = namespaces_in_text(self, text);
        if text.contains(&self.subject_prefix) {
            text.replace(&self.subject_prefix, "").into()
        } else {
            text
        }
    }

    fn may_mention_host(&self, bytes: &[u8]) -> bool {
        let mut rest = bytes;
        // Step by one byte, since a name such as `aa` can overlap itself.
        while let Some(found) = self.mention.find(rest) {
            if matches!(
                rest[found + self.tenant.len()..],
                [b'-', b'-', ..] | [b':', ..]
            ) {
                return true;
            }
            rest = &rest[found + 1..];
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_already_has_the_prefix_gets_another() {
        let names = PrefixMap::new("acme").unwrap();
        let host = names.namespace_to_host("acme--shop").unwrap();
        assert_eq!(host, "acme--acme--shop");
        assert_eq!(names.namespace_to_virtual(&host), Some("acme--shop"));
        assert_eq!(names.namespace_to_virtual("acme-x--shop"), None);
    }

    #[test]
    fn a_name_whose_prefix_could_overlap_anothers_is_refused() {
        for name in ["", "a--b", "a-", "-a", "a:b", "A"] {
            assert!(PrefixMap::new(name).is_err(), "{name}");
        }
    }

    #[test]
    fn text_is_mapped_at_word_boundaries() {
        let names = PrefixMap::new("acme").unwrap();
        for (host, expected) in [
            (
                r#"namespaces "acme--shop" not found"#,
                r#"namespaces "shop" not found"#,
            ),
            (
                "system:serviceaccount:acme--shop:bot",
                "system:serviceaccount:shop:bot",
            ),
            ("pod=web_acme--shop(1) é acme--a", "pod=web_shop(1) é a"),
            (r#"User "kubeveil:acme:ann" cannot"#, r#"User "ann" cannot"#),
            (
                "not-acme--shop xacme--shop acme--",
                "not-acme--shop xacme--shop acme--",
            ),
        ] {
            assert_eq!(names.text_to_virtual(host), expected);
            assert!(names.may_mention_host(host.as_bytes()));
        }
        assert!(!names.may_mention_host(b"image acme/web, by acme"));
    }
}
