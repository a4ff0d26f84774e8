//! API groups, alone and within the names that are made from them.

use std::borrow::Cow;

use super::{Direction, Mapper, NameType};
use crate::Error;
use crate::tree::Tree;

/// Starts a quota's key that counts objects. In `managedFields`, `f:` comes before it.
const COUNT: &str = "count/";

impl Mapper<'_> {
    pub(super) fn api_group<'t>(&self, group: &'t str) -> Cow<'t, str> {
        match self.direction {
            Direction::ToHost => self.names.api_group_to_host(group),
            Direction::ToVirtual => self.names.api_group_to_virtual(group),
        }
    }

    /// Maps `GROUP/VERSION`. The core group's has no slash.
    pub(super) fn api_version<'t>(&self, api_version: &'t str) -> Cow<'t, str> {
        let Some((group, version)) = api_version.split_once('/') else {
            return api_version.into();
        };
        match self.api_group(group) {
            // Taking a prefix off is the common case, and needs no new text.
            Cow::Borrowed(mapped) if group.ends_with(mapped) => {
                api_version[group.len() - mapped.len()..].into()
            }
            mapped => format!("{mapped}/{version}").into(),
        }
    }

    /// Maps a reference's `apiVersion`, and its name if that is a CRD's, which ends with a group.
    pub(super) fn type_and_definition(&self, reference: &mut Tree) -> Result<(), Error> {
        let is_definition = reference.text("kind") == "CustomResourceDefinition"
            && reference
                .text("apiVersion")
                .starts_with("apiextensions.k8s.io/");
        if is_definition && let Some((plural, group)) = reference.text("name").split_once('.') {
            let name = format!("{plural}.{}", self.api_group(group));
            reference.set("name", Tree::String(name));
        }
        self.in_place(NameType::ApiVersion, reference.get_mut("apiVersion"))
    }

    /// Maps `count/RESOURCE.GROUP`, and leaves any other key of a quota as it is.
    pub(crate) fn quota_key<'t>(&self, key: &'t str) -> Cow<'t, str> {
        let counted = key.strip_prefix("f:").unwrap_or(key).strip_prefix(COUNT);
        match counted.and_then(|resource| resource.split_once('.')) {
            Some((_, group)) => {
                let before = &key[..key.len() - group.len()];
                [before, &self.api_group(group)].concat().into()
            }
            None => key.into(),
        }
    }

    pub(super) fn resource_list(&self, amounts: &mut Tree) {
        if let Tree::Object(entries) = amounts {
            for (key, _) in entries {
                *key = self.quota_key(key).into_owned();
            }
        }
    }
}
