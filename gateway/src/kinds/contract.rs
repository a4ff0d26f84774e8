//! What a kind supplies to the engine.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use kubeveil_controller::Resource;
use kubeveil_proxy::Status;
use kubeveil_translate::{BodyFormat, Translator};
use kubeveil_view::Share;
use serde_json::Value;

use crate::directory::{Directory, TenantEntry};
use crate::guards::Provisioner;
use crate::model::config::Config;
use crate::model::schema::{ClusterResource, Schema, Way};

/// A cluster-scoped resource, and how tenants get it.
pub(crate) struct Kind {
    pub(super) group: &'static str,
    pub(super) plural: &'static str,
    pub(super) serving: Serving,
    pub(super) is_offered: fn(&Config) -> bool,
}

/// A [`Way`], with what the engine needs of the kind for it.
#[derive(Clone, Copy)]
pub(crate) enum Serving {
    /// The function gives the tenant's share, or `None` if it sees all of the host's objects.
    Filtered(fn(&Context) -> Option<Share>),
    Prefixed(&'static dyn Prefixed),
    Stored(&'static dyn Stored),
    Review(Review),
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Review {
    WhoAmI,
    CanI,
    Rules,
}

/// The tenant of a call that has been authorized, and what the gateway knows and can do for it.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) tenant: Arc<TenantEntry>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) translator: Translator,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
}

/// A kind whose objects are real ones of the host, under names that the translator's rules map.
///
/// Every object here is whole and in virtual names, as a dry run at the host has returned it.
pub(crate) trait Prefixed: Sync {
    fn share(&self, context: &Context) -> Share;

    /// A manifest with the object's type, its name, and the fields that belong to the gateway.
    fn own_fields(&self, context: &Context, name: &str) -> Value;

    /// Makes what a client wrote fit to be stored. `base` is the object as it is, or for a new one
    /// as it would be with our own fields alone.
    fn to_host(&self, context: &Context, object: &mut Value, base: &Value);

    /// The same for a patch, or for the manifest of a server-side apply.
    fn patch_to_host(
        &self,
        context: &Context,
        format: BodyFormat,
        patch: &mut Value,
        stored: &Value,
    );

    fn validate(&self, context: &Context, write: PrefixedWrite<'_>) -> Result<(), Status>;

    /// Puts the host's refusal of a write into terms that hold for the tenant.
    fn explain(&self, context: &Context, refusal: Status) -> Status;

    /// Counts a new object against the tenant's limits, until the result is dropped.
    fn reserve(&self, context: &Context, name: &str) -> Result<Box<dyn Send>, Status>;

    /// Makes whatever a new object needs, and returns once the tenant can use it.
    fn derive<'a>(&self, context: &'a Context, name: &'a str) -> BoxFuture<'a, Result<(), Status>>;
}

#[derive(Clone, Copy)]
pub(crate) enum PrefixedWrite<'a> {
    /// An object of this name is about to be made. Its content follows, as a change to our own
    /// fields.
    Create(&'a str),
    Change {
        before: &'a Value,
        after: &'a Value,
    },
    Delete(&'a str),
}

/// A kind whose objects are inert on the host: see [`crate::model::stored`]. The host never sees
/// their content as such, so the kind decodes and validates it.
pub(crate) trait Stored: Sync {
    fn resource(&self) -> Resource;

    /// The top-level fields of the content. The last one is blamed if the content is too large.
    fn fields(&self) -> &'static [&'static str];

    /// A further verb that a writer must hold, and the resource of the same group that it is on.
    fn verb_to_write(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The host's own objects that every tenant reads beside its own, if there are any.
    fn built_ins(&self) -> Option<BuiltIns> {
        None
    }

    /// An object as JSON, from the message inside a protobuf body.
    fn decode(&self, message: &[u8]) -> Option<Value>;

    /// Checks the content, which for a server-side apply may be a part, and fills in its defaults.
    fn to_host(&self, content: Value) -> Result<Value, Invalid>;

    /// Sets the fields without which the host would refuse the inert object.
    fn fill_inert(&self, _stored: &mut Value) {}

    /// Completes an object that has its content back.
    fn to_virtual(&self, _context: &Context, _object: &mut Value) {}

    /// Fills in a Table's cells after the first, which is the name.
    fn fill_cells(&self, _object: &Value, _cells: &mut [Value]) {}

    fn validate(&self, context: &Context, write: StoredWrite<'_>) -> Result<(), StoredRefusal>;

    /// Returns once a write counts: that of `version`, or with `None` the object's deletion.
    fn derive<'a>(
        &self,
        context: &'a Context,
        host_name: &'a str,
        version: Option<u64>,
    ) -> BoxFuture<'a, Result<(), Status>>;
}

#[derive(Clone, Copy)]
pub(crate) struct BuiltIns {
    /// Whether one of them has this name now.
    pub(crate) has_name: fn(&Context, &str) -> bool,
    /// Whether an object of the host is one of them. It may be deleted already.
    pub(crate) includes: fn(&Value) -> bool,
}

/// Both objects are as the tenant sees them.
#[derive(Clone, Copy)]
pub(crate) struct StoredWrite<'a> {
    pub(crate) old: Option<&'a Value>,
    pub(crate) new: &'a Value,
    /// In a server-side apply, a field that `new` lacks may stay as it is.
    pub(crate) is_partial: bool,
}

pub(crate) enum StoredRefusal {
    Invalid(Invalid),
    Forbidden(String),
}

/// What is wrong with an object.
#[derive(Debug)]
pub(crate) struct Invalid {
    /// Empty if the object cannot be read at all.
    pub(crate) field: String,
    pub(crate) why: String,
}

impl Kind {
    /// A kind that every tenant has.
    pub(super) const fn new(group: &'static str, plural: &'static str, serving: Serving) -> Self {
        Self {
            group,
            plural,
            serving,
            is_offered: |_| true,
        }
    }

    pub(super) const fn offered_if(self, is_offered: fn(&Config) -> bool) -> Self {
        Self { is_offered, ..self }
    }

    pub(super) fn resource(&self) -> ClusterResource {
        let way = match self.serving {
            Serving::Filtered(_) => Way::Filtered,
            Serving::Prefixed(_) => Way::Prefixed,
            Serving::Stored(_) => Way::Stored,
            Serving::Review(_) => Way::Review,
            Serving::Refused => Way::Refused,
        };
        ClusterResource {
            group: self.group,
            plural: self.plural,
            way,
        }
    }
}

impl Serving {
    /// Tenants read all of the host's objects.
    pub(super) const READ_ALL: Self = Self::Filtered(|_| None);
}

impl Invalid {
    pub(crate) fn new(field: &str, why: impl ToString) -> Self {
        Self {
            field: field.into(),
            why: why.to_string(),
        }
    }
}
