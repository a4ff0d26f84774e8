//! A spec with a value that this release does not know, as a later one may have stored.
//!
//! One such Tenant must not fail a list of all of them, and it must still be possible to name it
//! and to delete it.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::TenantSpec;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unreadable {
    cause: String,
    stored: Value,
}

impl TenantSpec {
    /// Why this release cannot read the spec, if it cannot.
    ///
    /// Such a spec is suspended, keeps its protection and has no other setting. It is written back
    /// as it was read.
    pub fn unreadable(&self) -> Option<&str> {
        self.unreadable
            .as_ref()
            .map(|unreadable| &*unreadable.cause)
    }
}

impl<'de> Deserialize<'de> for TenantSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Value::deserialize(deserializer)?;
        Ok(Self::deserialize(&stored).unwrap_or_else(|cause| Self {
            suspended: true,
            protected: stored["protected"] == true,
            unreadable: Some(Unreadable {
                cause: cause.to_string(),
                stored,
            }),
            ..Self::default()
        }))
    }
}

impl Serialize for TenantSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.unreadable {
            Some(unreadable) => unreadable.stored.serialize(serializer),
            None => Self::serialize(self, serializer),
        }
    }
}
