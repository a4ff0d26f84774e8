//! What a kind supplies to the engine.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use kubeveil_controller::Resource;
use kubeveil_proxy::Status;
use kubeveil_translate::{ApiRequest, BodyFormat, Translator};
use kubeveil_view::Share;
use serde_json::Value;

use crate::directory::{Directory, TenantEntry};
use crate::guards::Provisioner;
use crate::host::HostError;
use crate::model::schema::{ClusterResource, Schema, Way};
use crate::model::tenant::TenantName;

/// Room for the most annotations that the host takes, and for the largest role with its managed
/// fields.
pub(crate) const MAX_PARSED_BYTES: usize = 512 << 10;

/// A cluster-scoped resource, and how tenants get it.
pub(crate) struct Kind {
    pub(super) group: &'static str,
    pub(super) plural: &'static str,
    pub(super) serving: Serving,
}

/// Gives the tenant's share, or `None` if it sees all of the host's objects as they are.
pub(crate) type ShareOf = fn(&Context) -> BoxFuture<'_, Result<Option<Share>, Status>>;

/// A [`Way`], with what the engine needs of the kind for it.
#[derive(Clone, Copy)]
pub(crate) enum Serving {
    Filtered(ShareOf),
    Prefixed(&'static dyn Prefixed),
    Stored(&'static dyn Stored),
    Review(Review),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Review {
    WhoAmI,
    CanI,
    Rules,
    /// Whose a token is.
    Token,
    /// What somebody else may do.
    Access,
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

    /// The share for one list or watch. It may take over some of the request's label selector.
    fn select(&self, context: &Context, request: &mut ApiRequest) -> Share;

    /// Undoes what [`Self::to_host`] has made inert, and returns whether there was any.
    fn to_virtual(&self, object: &mut Value) -> bool;

    /// What to tell the client of a write. For a new object, `before` is null.
    fn warnings(&self, before: &Value, after: &Value) -> Vec<String>;

    /// Returns once a write counts, and says whether that took a further change to the object.
    fn settle<'a>(
        &self,
        context: &'a Context,
        before: &'a Value,
        after: &'a Value,
    ) -> BoxFuture<'a, Result<bool, Status>>;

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

    /// Does what must come before a new object exists.
    fn announce<'a>(
        &self,
        context: &'a Context,
        name: &'a str,
    ) -> BoxFuture<'a, Result<(), Status>>;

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

/// A kind whose objects the host holds in a form that is safe for it, with what it must not act on
/// in annotations: see [`crate::model::stored`]. The kind validates what the host never sees as such.
pub(crate) trait Stored: Sync {
    fn resource(&self) -> Resource;

    /// A further verb that a writer must hold, and the resource of the same group that it is on.
    fn verb_to_write(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The size of the largest request.
    fn max_bytes(&self) -> usize {
        MAX_PARSED_BYTES
    }

    fn has_status(&self) -> bool {
        false
    }

    /// The host's own objects that the tenant reads beside its own, if there are any.
    fn built_ins(&self, _context: &Context) -> Option<BuiltIns> {
        None
    }

    /// The host's name for one of the tenant's own. No name may lead to another's object.
    fn host_name(&self, tenant: &TenantName, name: &str) -> String;

    fn is_owned_by(&self, tenant: &TenantName, host_name: &str) -> bool;

    /// `None` if the kind's labels are stored as they are.
    fn label_selector_to_host(&self, _selector: &str) -> Option<String> {
        None
    }

    /// An object as JSON, from the message inside a protobuf body.
    fn decode(&self, message: &[u8]) -> Option<Value>;

    /// Checks a write, and returns what to send to the host.
    fn to_host(&self, context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal>;

    /// For one of the tenant's own, which may have only its metadata.
    fn to_virtual(&self, context: &Context, object: &mut Value);

    /// For one of the host's own, once it is known to be shown.
    fn show_built_in(&self, _context: &Context, _object: &mut Value) {}

    /// Whether [`BuiltIns::includes`] needs more of an object than its metadata.
    fn needs_whole_rows(&self, _context: &Context) -> bool {
        false
    }

    /// For the host's messages.
    fn text_to_virtual(&self, tenant: &TenantName, text: &str) -> String;

    /// Fills in a Table's cells after the first, which is the name.
    fn fill_cells(&self, _object: &Value, _cells: &mut [Value]) {}

    /// The checks of what [`Self::to_host`] has returned that need the host, or other writes in view.
    fn admit<'a>(
        &self,
        _context: &'a Context,
        _stored: &'a Value,
    ) -> BoxFuture<'a, Result<Admission, StoredRefusal>> {
        Box::pin(async { Ok(Admission::default()) })
    }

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
    /// A quick test of a host name, which may be that of a deleted object.
    pub(crate) may_include: fn(&Context, &str) -> bool,
    /// Whether an object that has passed that test is one of them.
    pub(crate) includes: fn(&Value) -> bool,
    /// Whether the tenant can create one of its own under the name of one of them.
    pub(crate) can_be_replaced: bool,
    /// Why it cannot change them.
    pub(crate) refusal: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) struct StoredWrite<'a> {
    pub(crate) old: Option<&'a Current>,
    /// As the tenant sees it.
    pub(crate) new: &'a Value,
    /// In a server-side apply, a field that `new` lacks may stay as it is.
    pub(crate) is_partial: bool,
    pub(crate) is_of_status: bool,
}

/// An object that exists.
pub(crate) struct Current {
    /// As the tenant sees it.
    pub(crate) shown: Value,
    /// As the host has it.
    pub(crate) stored: Value,
}

/// A write that may go ahead.
#[derive(Default)]
pub(crate) struct Admission {
    /// Counts it against the tenant's limits, until it is dropped.
    pub(crate) _reservation: Option<Box<dyn Send + Sync>>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum StoredRefusal {
    Invalid(Invalid),
    Forbidden(String),
    Failed(Status),
}

impl From<Invalid> for StoredRefusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

impl From<HostError> for StoredRefusal {
    fn from(error: HostError) -> Self {
        Self::Failed(error.into())
    }
}

/// What is wrong with an object.
#[derive(Debug)]
pub(crate) struct Invalid {
    /// Empty if the object cannot be read at all.
    pub(crate) field: String,
    pub(crate) why: String,
}

impl Kind {
    pub(super) const fn new(group: &'static str, plural: &'static str, serving: Serving) -> Self {
        Self {
            group,
            plural,
            serving,
        }
    }

    pub(super) fn resource(&self) -> ClusterResource {
        let way = match self.serving {
            Serving::Filtered(_) => Way::Filtered,
            Serving::Prefixed(_) => Way::Prefixed,
            Serving::Stored(_) => Way::Stored,
            Serving::Review(_) => Way::Review,
        };
        ClusterResource {
            group: self.group,
            plural: self.plural,
            way,
            has_status: matches!(self.serving, Serving::Stored(kind) if kind.has_status()),
        }
    }
}

impl Serving {
    /// Tenants read all of the host's objects.
    pub(super) const READ_ALL: Self = Self::Filtered(|_| Box::pin(async { Ok(None) }));

    /// Tenants read none of them, and can list and watch all the same.
    pub(super) const READ_NONE: Self =
        Self::Filtered(|_| Box::pin(async { Ok(Some(Share::empty())) }));
}

impl Invalid {
    pub(crate) fn new(field: &str, why: impl ToString) -> Self {
        Self {
            field: field.into(),
            why: why.to_string(),
        }
    }
}

pub(super) fn require(holds: bool, field: &str, why: &str) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid::new(field, why))
    }
}
