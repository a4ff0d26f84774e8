//! What a kind adds to the generic copier. Only `confirm` does any I/O.

use kubeveil_controller::{Json, Link, Resource};
use kubeveil_program::guards::Breach;
use serde_json::Value;

use super::{SyncError, TargetKind};

/// A resource that is copied to the host. `original` is the virtual object, and `copy` the host's.
pub(crate) trait SyncedKind: Send + Sync + 'static {
    fn resource(&self) -> Resource;

    /// Whether the host needs a copy now.
    fn wants(&self, _original: &Value) -> bool {
        true
    }

    /// The kinds among its [`targets`](Self::targets) that are checked for collisions.
    fn target_kinds(&self) -> Vec<TargetKind> {
        Vec::new()
    }

    /// What an object of either side refers to, in the fields that are renamed for the host.
    fn targets(&self, _object: &Value) -> Vec<Link> {
        Vec::new()
    }

    /// Asks the API server about what a new copy depends on, where a cache that is behind would do
    /// lasting harm.
    fn confirm(
        &self,
        _original: &Value,
        _copy: &mut Value,
    ) -> impl Future<Output = Result<(), SyncError>> + Send {
        async { Ok(()) }
    }

    /// Whether the translation sees to a breach, which otherwise holds the object back.
    fn treatment(&self, _original: &Value, _breach: &Breach) -> Treatment {
        Treatment::Refused
    }

    /// Whether what looks like a breach was the host's own decision.
    fn was_set_by_host(&self, _copy: &Value, _breach: &Breach) -> bool {
        false
    }

    /// Whether a copy that seems to have its original's breach has only a blank in its place.
    fn is_left_out(&self, _copy: &Value) -> bool {
        false
    }

    /// A new copy, without its metadata.
    fn translate(&self, original: &Value) -> Result<Value, SyncError>;

    /// Changes the labels and annotations that the copy gets.
    fn decorate(&self, _original: &Value, _copy: &mut Value) -> Result<(), SyncError> {
        Ok(())
    }

    /// Brings an existing copy up to date, but for its labels and annotations.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        replace_body(copy, self.translate(original)?);
        Ok(())
    }

    /// False where [`merge`](Self::merge) would neither change nor refuse the copy, which then need
    /// not be cloned.
    fn needs_merge(&self, _original: &Value, _copy: &Value) -> bool {
        true
    }

    /// Brings what the host decided back to the original.
    fn copy_back(&self, _copy: &Value, _original: &mut Value) {}

    /// Whether nothing is left to do once the original has this copy's status. The change that
    /// this write makes is then no reason to look again.
    fn is_settled_by_status(&self, _copy: &Value) -> bool {
        false
    }

    /// The calls that make a change, on either side.
    fn writes(&self, before: &Value, after: &Value) -> Vec<Write> {
        Write::between(before, after)
    }

    /// Whether a copy differs in a field that cannot change, and must be made anew.
    fn must_replace(&self, _original: &Value, _copy: &Value) -> bool {
        false
    }

    /// Whether to take over an object that a host controller made under the copy's name.
    fn adopts(&self, _original: &Value, _other: &Value) -> bool {
        false
    }

    /// Whether the copy had state that a new one would lack. If it goes, so does the original.
    fn is_irreplaceable(&self, _original: &Value) -> bool {
        false
    }

    /// Whether a copy holds the tenant's data. The Service alone must not own such a copy, and its
    /// deletion is logged.
    fn holds_data(&self) -> bool {
        false
    }

    /// Makes the last change to an original whose copy has gone. Only an original with a grace
    /// period outlives its copy.
    fn finalize(&self, _original: &mut Value) {}
}

/// What becomes of something that the guards do not allow as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Treatment {
    Refused,
    /// The copy goes without it, and the tenant is told.
    LeftOut,
    /// In its translated form it reaches only what is the tenant's own.
    Harmless,
}

/// One call that stores a change.
#[derive(Debug, PartialEq)]
pub(crate) enum Write {
    Object,
    Subresource(&'static str),
    Post(&'static str, Value),
}

impl Write {
    /// The writes that change `before` into `after`, for a kind with a status subresource.
    pub(crate) fn between(before: &Value, after: &Value) -> Vec<Self> {
        let mut writes = Vec::new();
        if !members_but(before, "status").eq(members_but(after, "status")) {
            writes.push(Self::Object);
        }
        if before["status"] != after["status"] {
            writes.push(Self::Subresource("status"));
        }
        writes
    }
}

pub(super) fn members_but<'a>(
    object: &'a Value,
    left_out: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(key, _)| *key != left_out)
}

fn is_body(key: &str) -> bool {
    !matches!(key, "apiVersion" | "kind" | "metadata" | "status")
}

/// What an object asks for: `spec`, `data` and the like, with the fields that we do not know.
pub(crate) fn body_of(object: &Value) -> Value {
    let members = object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| is_body(key));
    members
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Replaces what `object` asks for, and keeps its type, metadata and status.
pub(crate) fn replace_body(object: &mut Value, body: Value) {
    if let (Some(members), Value::Object(body)) = (object.as_object_mut(), body) {
        members.retain(|key, _| !is_body(key));
        members.extend(
            body.into_iter()
                .filter(|(key, value)| is_body(key) && !value.is_null()),
        );
    }
}

pub(super) fn grace_seconds(object: &Value) -> Option<i64> {
    object.at("metadata.deletionGracePeriodSeconds").as_i64()
}
